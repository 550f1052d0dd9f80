"""What a proof puts around a check to see how it runs: which tests fail, and which outside Pythons it starts."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from lockgen.prefix.programs import outside_python

_PLUGIN = "lockgen_proof"
# One test for each of this many failing lines is enough to search with.
_MOST_TESTS = 10
# Programs of the system may be written in Python too, and a check may use those.
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_RUNNERS = ("python", "pytest", "py.test", "nose", "coverage", "jupyter", "ipython")


class Observer:
    """Watches the checks in one prefix, through files in the empty `folder`."""

    def __init__(self, folder: Path) -> None:
        self._plugin, self._shims, self._started = folder / "plugin", folder / "bin", folder / "started"
        # pytest finds the plugin by an entry point. If a check sets PYTHONPATH itself, its whole suite simply runs.
        info = self._plugin / f"{_PLUGIN}-0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {_PLUGIN}\nVersion: 0\n")
        (info / "entry_points.txt").write_text(f"[pytest11]\n{_PLUGIN} = {_PLUGIN}\n")
        shutil.copyfile(Path(__file__).with_name("pytest_plugin.py"), self._plugin / f"{_PLUGIN}.py")

    def prepare(self, prefix: Path, variables: Mapping[str, str], tests: Sequence[str]) -> dict[str, str]:
        """Forget the last check, and return the variables for one that runs only these `tests`, if any are given."""
        (self._plugin / "wanted").write_text("\n".join(tests), "utf-8")
        (self._plugin / "failed").write_text("")
        self._started.write_text("")
        own_folder = str(prefix / "bin")
        folders = os.get_exec_path(variables)
        if not self._shims.exists():
            self._write_shims(prefix, variables, [folder for folder in folders if folder != own_folder])
        folders.insert(folders.index(own_folder) + 1 if own_folder in folders else 0, str(self._shims))
        python_path = filter(None, [variables.get("PYTHONPATH"), str(self._plugin)])
        return {**variables, "PATH": os.pathsep.join(folders), "PYTHONPATH": os.pathsep.join(python_path)}

    def failed_tests(self) -> tuple[str, ...]:
        """Return a few of the tests that failed in the last check, which between them show its different faults."""
        by_place: dict[str, str] = {}
        for line in (self._plugin / "failed").read_text("utf-8").splitlines():
            place, _, test = line.partition("\t")
            by_place.setdefault(place or test, test)
        return tuple(sorted(set(by_place.values()))[:_MOST_TESTS])

    def outside_program(self) -> str | None:
        """Return a Python program from outside the environment that the last check started through its PATH."""
        return os.fsdecode(self._started.read_bytes()).partition("\n")[0] or None

    def _write_shims(self, prefix: Path, variables: Mapping[str, str], folders: Sequence[str]) -> None:
        """Put a script that notes its use in front of each Python program that the PATH has outside the prefix."""
        self._shims.mkdir()
        seen = set()
        for folder in filter(os.path.isabs, folders):
            with contextlib.suppress(OSError):
                for program in Path(folder).iterdir():
                    may_run_code = folder not in _SYSTEM_FOLDERS or program.name.startswith(_RUNNERS)
                    if program.name not in seen and may_run_code and outside_python(str(program), prefix, variables):
                        path, log = shlex.quote(str(program)), shlex.quote(str(self._started))
                        shim = self._shims / program.name
                        shim.write_bytes(os.fsencode(f'#!/bin/sh\necho {path} >> {log}\nexec {path} "$@"\n'))
                        shim.chmod(0o755)
                    seen.add(program.name)
