"""Exports an `@EXPLICIT` file (CEP 23) for conda, and requirements files for the wheels, which conda would ignore."""

from __future__ import annotations

from collections.abc import Sequence

from lockgen.export import limits
from lockgen.export.model import Export, Exported, as_lines, header
from lockgen.export.requirements import conda_distributions, is_hashed, requirement, url_of
from lockgen.lock.model import LockedPackage

EXPLICIT, HASHED, UNHASHED = "explicit.txt", "requirements.txt", "requirements-unhashed.txt"


def export_explicit(subject: Exported) -> Export:
    """Export the target as `explicit.txt` and requirements files."""
    packages = subject.of_kind("conda", "wheel", "sdist", "git", "path")
    commands = [
        f"conda create --name ENV --file {EXPLICIT}",
        *(f"conda run --name ENV {command}" for command in pip_commands(packages)),
    ]
    caveats = [
        "conda must be version 24.9 or newer, since older versions cannot read the SHA-256 after each URL",
        *limits.variables(subject.locked.env),
        *limits.builds(packages),
        *limits.local_files(subject, packages),
        *limits.system(subject),
    ]
    unhashed = _unhashed(packages)
    if unhashed:
        names = limits.named(package.name for package in unhashed)
        caveats.append(f"pip can check no hash for what is in {UNHASHED}, and pip-sync would remove it: {names}")
    if not subject.lock.by_lockgen:
        caveats.append("this lock does not say what its conda packages provide, so pip-sync would remove them")
    missing = limits.recipes(subject)
    return Export(
        explicit_files(subject, packages, header(subject, commands, caveats, missing)), commands, caveats, missing
    )


def pip_commands(packages: Sequence[LockedPackage], folder: str = "") -> list[str]:
    """Return the pip commands that install the exported requirements files, which are in `folder`."""
    options = {
        f"--require-hashes -r {folder}{HASHED}": any(map(is_hashed, packages)),
        f"-r {folder}{UNHASHED}": _unhashed(packages),
    }
    return [f"python -m pip install --no-deps {text}" for text, needed in options.items() if needed]


def explicit_files(subject: Exported, packages: Sequence[LockedPackage], comment: str) -> dict[str, str | None]:
    """Return the text of `explicit.txt` and of the requirements files, each opening with `comment`."""
    conda = _dependencies_first([package for package in packages if package.manager == "conda"])
    urls = (
        f"{url_of(package.url, subject.folder)}#{package.sha256 or package.md5 or ''}".rstrip("#") for package in conda
    )
    hashed = [requirement(subject, package, hashed=True) for package in packages if is_hashed(package)]
    provided = conda_distributions(conda)
    if provided:
        # These lines have no versions, because a conda package's own metadata may spell its version differently.
        hashed += ["", f"# Installed by {EXPLICIT}, and named here only so that a sync does not remove them."]
        if all(package.kind in ("conda", "wheel") for package in packages):
            hashed.append("--no-index")
        hashed += provided
    unhashed = [requirement(subject, package, hashed=False) for package in _unhashed(packages)]
    return {
        EXPLICIT: comment + as_lines([f"# platform: {subject.locked.target.platform}", "@EXPLICIT", *urls]),
        HASHED: comment + as_lines(hashed),
        UNHASHED: comment + as_lines(unhashed) if unhashed else None,
    }


def _unhashed(packages: Sequence[LockedPackage]) -> list[LockedPackage]:
    """Return the pip packages with no hash. They need their own file, as one hash makes pip demand all of them."""
    return [package for package in packages if package.manager == "pip" and not is_hashed(package)]


def _dependencies_first(packages: Sequence[LockedPackage]) -> list[LockedPackage]:
    """Sort the packages in the order in which conda must link them. Python goes before pip, despite their cycle."""
    waiting = {package.name: package for package in packages}
    ordered: list[LockedPackage] = []

    def visit(name: str) -> None:
        package = waiting.pop(name, None)
        if package:
            for other in sorted(package.dependencies):
                if (name, other) != ("python", "pip"):
                    visit(other)
            ordered.append(package)

    for name in ["python", *sorted(waiting)]:
        visit(name)
    return ordered
