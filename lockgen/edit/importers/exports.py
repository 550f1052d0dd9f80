"""Recognising a list of everything that one machine had: `conda env export` and `conda list --export`."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from lockgen.base.toml import Origin
from lockgen.edit.entry import CONDA, PYPI, Entry
from lockgen.edit.importers.draft import Draft, Export, Wanted
from lockgen.edit.importers.packages import read_conda, read_pip, want, with_system_marker
from lockgen.edit.importers.requirements import logical_lines
from lockgen.spec.targets import PLATFORMS

# Every Python needs most of these, and nobody writes them down by hand.
_BENEATH_PYTHON = {"ca-certificates", "libffi", "libsqlite", "libzlib", "ncurses", "openssl", "readline", "tk", "xz"}
_SIGNS = {
    r"ld_impl_linux-aarch64": ["linux-aarch64"],
    r"ld_impl_linux-64|_libgcc_mutex": ["linux-64"],
    r"libgcc(-ng)?": ["linux-64", "linux-aarch64"],
    r"vc|ucrt|vs2015_runtime": ["win-64"],
    r"libcxx": ["osx-arm64", "osx-64"],
}
_PREFIXES = {r"[A-Za-z]:\\": ["win-64"], r"/Users/|/opt/homebrew/": ["osx-arm64", "osx-64"]}


def pinned_version(entry: Entry) -> str | None:
    """The version in `name=1.2.3` or `name=1.2.3=build`."""
    match = re.fullmatch(r"==([\w.!+]+)|(\d[\w.!+]*)\.\*", entry.text("version") or "")
    return match[1] or match[2] if match else None


def want_conda_list(draft: Draft, packages: list[Wanted], origin: Origin, prefix: str = "", platform: str = "") -> None:
    """An export is set aside until the targets are known. Any other list is taken as it stands."""
    names = {wanted.entry.name for wanted in packages}
    all_pinned = all(pinned_version(wanted.entry) and not wanted.entry.text("marker") for wanted in packages)
    all_built = len(packages) > 2 and all("*" not in (wanted.entry.text("build") or "*") for wanted in packages)
    if draft.export or not (all_pinned and (all_built or len(names & _BENEATH_PYTHON) > 2)):
        for wanted in packages:
            with draft.reading(wanted.origin):
                want(draft, wanted)
        return
    signs = (found for sign, found in _SIGNS.items() if any(re.fullmatch(sign, name) for name in names))
    homes = (found for start, found in _PREFIXES.items() if re.match(start, prefix))
    draft.export = Export(origin, packages, [platform] if platform in PLATFORMS else next(signs, next(homes, [])))
    for wanted in packages:
        if wanted.entry.name == "python":
            minor = ".".join((pinned_version(wanted.entry) or "").split(".")[:2])
            with draft.reading(wanted.origin):
                want(draft, replace(wanted, entry=Entry.of("python", version=f"{minor}.*")))


def is_conda_list(text: str) -> bool:
    lines = [line for _, line in logical_lines(text)]
    says_so = "conda create --name <env> --file" in text
    return says_so or (bool(lines) and all(re.fullmatch(r"[\w.-]+=[\w.!+]+=[\w.+]+", line) for line in lines))


def read_conda_list(draft: Draft, path: Path, text: str, group: str) -> None:
    conda = []
    for number, line in logical_lines(text):
        origin = Origin(str(path), number)
        with draft.reading(origin):
            if from_pip := re.fullmatch(r"(.+?)=(.+)=pypi_0", line):
                entry = with_system_marker(draft, read_pip(draft, f"{from_pip[1]}=={from_pip[2]}", origin), origin)
                want(draft, Wanted(PYPI, entry, origin, group))
            else:
                conda.append(Wanted(CONDA, read_conda(draft, line, origin), origin, group))
    platform = re.search(r"^#\s*platform:\s*(\S+)", text, re.MULTILINE)
    want_conda_list(draft, conda, Origin(str(path)), platform=platform[1] if platform else "")
