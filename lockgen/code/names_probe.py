"""The program that `verify/names.py` runs in an environment. It must work on Python 3.8, without lockgen.

It reads its tasks from the first file on its command line. For each task it appends a line of JSON to the second file
at once, so that a crash loses no earlier answer.
"""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import sys
import traceback
import types
import warnings
from pathlib import Path
from typing import Any

_CHANGING_EVENTS = {
    *("os.remove", "os.rename", "os.rmdir", "os.mkdir", "os.truncate", "shutil.rmtree", "sqlite3.connect"),
    *("os.system", "os.exec", "os.fork", "os.posix_spawn", "subprocess.Popen", "socket.connect"),
}
# A module that failed once is half imported, and would fail in another way the second time.
_failed_imports: dict[str, BaseException] = {}


class _Refused(BaseException):
    """The folder's code was about to start a script or change a file. This is no `Exception`, so it is not caught."""


def _guard(folder: str, harmless: set[str]) -> None:
    """Stop what reading the code could not foresee: a file that git ignores being run, or a write by its modules."""
    environments = (sys.prefix + os.sep, sys.base_prefix + os.sep)

    def is_own(file: str) -> bool:
        return file.startswith(folder + os.sep) and not file.startswith(environments)

    def is_importing_own_module() -> bool:
        modules = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "<module>")
        files = (frame.f_code.co_filename for frame in modules)
        return is_own(next((file for file in files if not file.startswith("<")), ""))

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            file = getattr(arguments[0], "co_filename", "")
            if is_own(file) and os.path.normpath(file) not in harmless:
                raise _Refused
        is_change = event in _CHANGING_EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        # A library may fill its own caches while it is being imported.
        if is_change and is_importing_own_module():
            raise _Refused

    sys.addaudithook(hook)


def _import(name: str) -> types.ModuleType:
    if name in _failed_imports:
        raise _failed_imports[name]
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        _failed_imports[name] = error
        raise


def _look_up(name: str) -> None:
    """Follow a dotted name for as long as it leads through modules. Raise the error that using the name would."""
    path, *attributes = name.split(".")
    found: object = _import(path)
    for attribute in attributes:
        if not isinstance(found, types.ModuleType):
            return
        path += f".{attribute}"
        try:
            found = getattr(found, attribute)
            continue
        except AttributeError as error:
            no_attribute = error
        try:
            found = _import(path)
        except ModuleNotFoundError as error:
            if f"{path}.".startswith(f"{error.name}."):
                raise no_attribute from None
            raise


def _import_own(name: str, search_path: list[str]) -> None:
    # The folder must stay as it is, so no bytecode is written from here on.
    sys.dont_write_bytecode = True
    original = list(sys.path)
    sys.path[:] = [*search_path[:-1], *original, search_path[-1]]
    try:
        importlib.import_module(name)
    finally:
        sys.path[:] = original


def _describe(error: BaseException, task: dict[str, Any], folder: Path) -> dict[str, object]:
    """Return the fields of a `MissingName`."""
    frames = traceback.extract_tb(error.__traceback__)
    frames[:] = [frame for frame in frames if "<" not in frame.filename and "/importlib/" not in frame.filename]
    file, line = task["file"], task["line"]
    if not task["path"]:
        frames.insert(0, traceback.FrameSummary(str(folder / file), line, "<module>"))
    for frame in frames:
        if task["path"] and folder in Path(frame.filename).parents and "site-packages" not in frame.filename:
            file, line = Path(frame.filename).relative_to(folder).as_posix(), frame.lineno
    ending = traceback.format_exception_only(type(error), error)
    return {
        "name": task["name"],
        "file": file,
        "line": line,
        "error": f"{type(error).__name__}: {str(error).strip()}".split("\n")[0][:300],
        "traceback": "".join(["Traceback (most recent call last):\n", *frames.format(), *ending]),
    }


def _is_about_layout(error: BaseException, own_modules: list[str]) -> bool:
    """Tell whether an import failed because the folder's code expects another `sys.path`, which no lock can fix."""
    if not isinstance(error, ImportError):
        return False
    return "relative import" in str(error) or (error.name or "").partition(".")[0] in own_modules


def _main() -> None:
    faulthandler.enable()
    warnings.simplefilter("ignore")
    request = json.loads(Path(sys.argv[1]).read_text())
    with Path(sys.argv[2]).open("a", buffering=1) as answers:
        del sys.argv[1:]
        _guard(request["folder"], set(request["harmless"]))
        for task in request["tasks"]:
            failure = None
            try:
                if task["path"]:
                    _import_own(task["name"], task["path"])
                else:
                    _look_up(task["name"])
            except _Refused:
                pass
            except (Exception, SystemExit) as error:
                if not (task["path"] and _is_about_layout(error, request["own"])):
                    failure = _describe(error, task, Path(request["folder"]))
            answers.write(json.dumps(failure) + "\n")


if __name__ == "__main__":
    _main()
