"""Checks that Python starts, and that each package that the spec names can be imported."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from lockgen.base.names import name_in
from lockgen.base.wording import listed
from lockgen.host.resources import system_text
from lockgen.lock.model import LockedTarget
from lockgen.prefix.inventory import Distribution, Inventory
from lockgen.prefix.result import Result
from lockgen.prefix.runner import ANSWER, Runner
from lockgen.spec.interpreter import minor_of

_DESCRIBE = f"import platform, ssl; print('{ANSWER}' + platform.python_version(), platform.machine())"
_IMPORT = f"import importlib, sys\nfor name in sys.argv[1:]: importlib.import_module(name)\nprint('{ANSWER}done')"
# Careless wheels install these at the top level.
_STRAYS = {"benchmarks", "build", "conftest", "doc", "docs", "examples", "scripts", "setup", "test", "tests", "tools"}


def check_python(locked: LockedTarget, runner: Runner, repair: str) -> Result:
    outcome = runner.python(_DESCRIBE)
    version, _, machine = (outcome.answer(ANSWER) or "unknown unknown").partition(" ")
    if outcome.failure is None and (minor_of(version), machine) != (
        minor_of(locked.python or ""),
        locked.target.machine,
    ):
        summary = f"is {version} on {machine}, but {locked.python} on {locked.target.machine} is locked"
        return Result("python", "failed", summary, hints=(repair,))
    return outcome.result("python", f"{version} on {machine}", [repair])


def named_distributions(locked: LockedTarget, inventory: Inventory) -> list[Distribution]:
    """Those that the spec names; or, in another tool's lock, those that nothing else depends on."""
    names = set(map(name_in, locked.requested))
    conda_names = set(map(name_in, locked.requested_conda))
    if not locked.target.glibc and not locked.target.macos:
        needed = {name for package in locked.packages for name in package.dependencies}
        names = conda_names = {package.name for package in locked.packages} - needed
    return [
        each
        for each in inventory.distributions
        if each.name in names or (each.owner.manager == "conda" and each.owner.name in conda_names)
    ]


def check_import(distribution: Distribution, locked: LockedTarget, runner: Runner) -> Result:
    check, start = f"import {distribution.name}", distribution.site + "/"
    paths = [path.removeprefix(start) for path in distribution.owner.files if path.startswith(start)]
    provider = locked.provider(distribution.name)
    # From a pack, an editable project is installed whole.
    if provider and provider.editable and any(path.endswith(".pth") for path in paths):
        paths = _editable_sources(distribution.name, runner.prefix / distribution.site, paths)
    modules = modules_in(distribution.name, paths)
    if not modules:
        return Result(check, "skipped", "it lists no Python module")
    outcome = runner.python(_IMPORT, *modules)
    if outcome.failure is None and outcome.answer(ANSWER) is None:
        return Result(check, "failed", "ended the interpreter while it was being imported")
    return outcome.result(check, listed(modules))


def _editable_sources(name: str, site: Path, paths: Iterable[str]) -> list[str]:
    """An editable project's files only point at its modules: by name, or through a folder in a .pth file."""
    found = []
    for path in paths:
        if path.endswith(".dist-info/top_level.txt"):
            found += [f"{module}.py" for module in system_text(site / path).split()]
        elif path.endswith(".pth"):
            for folder in (Path(line) for line in system_text(site / path).splitlines() if line.startswith("/")):
                # Packages only: a loose file in a project's root is more likely a script.
                found += [f"{each.parent.name}/__init__.py" for each in folder.glob("*/__init__.py")]
    # Failing those, its own name: a project whose source is gone must not pass.
    return found if modules_in(name, found) else [f"{name.replace('-', '_')}.py"]


def modules_in(distribution: str, paths: Iterable[str]) -> list[str]:
    """The outermost modules among these files. Importing a namespace package proves nothing, so go inside those."""
    found = set()
    for path in paths:
        if match := re.fullmatch(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.so)", path):
            found.add(tuple(match[1].split("/")))
    outermost = [parts for parts in found if not any(parts[:length] in found for length in range(1, len(parts)))]
    names = sorted(".".join(parts) for parts in outermost if all(map(str.isidentifier, parts)))
    namesake = [name for name in names if re.sub(r"[_.]", "-", name.lower()) == distribution]
    # A bundled library, as opposed to an extension module, has a name like libfoo.so.
    public = [
        name for name in names if not re.search(r"(^|\.)_|\.lib\w+$", name) and _STRAYS.isdisjoint(name.split("."))
    ]
    return namesake or public or [name for name in names if re.fullmatch(r"_[^_.]\w*", name)]
