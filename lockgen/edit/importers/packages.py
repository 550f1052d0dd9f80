"""Putting one conda or pip requirement into the draft."""

from __future__ import annotations

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.specifiers import SpecifierSet
from rattler import Version, VersionSpec

from lockgen.base.toml import Origin
from lockgen.base.wording import listed
from lockgen.edit.entry import CONDA, Entry
from lockgen.edit.importers.addresses import add_channel
from lockgen.edit.importers.conditions import MINORS, both, for_whole_minors
from lockgen.edit.importers.draft import Draft, Wanted
from lockgen.edit.parsing import conda_entry, pip_entry
from lockgen.spec.entries import mentions_extra
from lockgen.spec.targets import FLOOR_OF

# What `pip freeze` and pip-compile write without a marker, although it exists for one system only.
_ONE_SYSTEM = {
    "linux": ("nvidia-*-cu1?", "triton", "jax-cuda1?-*"),
    "darwin": ("pyobjc*", "tensorflow-metal", "tensorflow-macos", "jax-metal"),
    "win32": ("pywin32", "pywinpty", "tensorflow-intel"),
}


def read_conda(draft: Draft, line: str, origin: Origin) -> Entry:
    entry, lost = conda_entry(draft.public(line, origin))
    if lost:
        draft.not_carried(origin, f"the {listed(lost)} of {entry.name}")
    return entry


def read_pip(draft: Draft, line: str, origin: Origin, *, editable: bool = False) -> Entry:
    line = draft.public(line, origin)
    frozen = re.fullmatch(r"\s*([\w.-]+)\s*@\s*file:///(\S*/(?:work|dist/\S+\.whl))(#\S*)?\s*", line)
    if frozen and not Path("/", frozen[2]).exists():
        draft.warn(origin, f"{frozen[1]} is taken by name, in any version: its path is where conda built it")
        line = frozen[1]
    entry = pip_entry(line, Path(origin.file).parent, draft.folder, editable=editable)
    if editable and not entry.fields.get("editable"):
        draft.warn(origin, f"{entry.name} will not be editable, as only a local folder can be")
    if digest := re.search(r"[#&]sha256=([0-9a-fA-F]{64})", line):
        draft.hashes.setdefault(entry.name, set()).add(digest[1].lower())
    return entry


def want(draft: Draft, wanted: Wanted) -> None:
    """Python and conda's virtual packages are settings in a spec; the rest are entries."""
    entry, origin = wanted.entry, wanted.origin
    if entry.name == "python":
        want_python(draft, entry, origin, conda=wanted.table == CONDA)
    elif entry.name.startswith("__"):
        version = re.match(r"[>=]*(\d+(?:\.\d+)?)", entry.text("version") or "")
        if entry.name in FLOOR_OF and version:
            draft.floors[FLOOR_OF[entry.name]] = version[1]
        else:
            draft.not_carried(origin, entry.name, "virtual packages come from a target's glibc, macos and cuda")
    else:
        if channel := entry.text("channel"):
            entry = entry.changed(channel=add_channel(draft, channel, origin))
        if marker := entry.text("marker"):
            entry = entry.changed(marker=for_whole_minors(marker))
            if entry.text("marker") != marker:
                draft.note(origin, f"the marker of {entry.name} is widened to whole minor versions of Python")
            if mentions_extra(marker):
                raise ValueError(f"the marker of {entry.name} depends on an extra; take that out, and use --group")
        draft.wanted.append(replace(wanted, entry=entry))


def want_python(draft: Draft, entry: Entry, origin: Origin, *, conda: bool) -> None:
    bound = entry.text("version") or ""
    if lost := sorted(entry.fields.keys() - {"version"}):
        draft.not_carried(origin, f"the {listed(lost)} of Python", "a spec gives one version range for all targets")
    if bound:
        draft.python.append((_as_pep_440(bound) if conda else SpecifierSet(bound), origin))


def _as_pep_440(bound: str) -> SpecifierSet:
    if "|" not in bound and "(" not in bound:
        clauses = (re.sub(r"^(?=\d)", "==", clause) for clause in bound.split(","))
        return SpecifierSet(",".join(re.sub(r"^==(\d+\.\d+\.\d+)\.\*$", r"==\1", clause) for clause in clauses))
    allowed = VersionSpec(bound)
    minors = [minor for minor in MINORS if any(allowed.matches(Version(f"3.{minor}.{patch}")) for patch in range(40))]
    if not minors:
        raise ValueError(f'"{bound}" allows no Python from 3.{MINORS[0]} on')
    gaps = (f"!=3.{minor}.*" for minor in range(minors[0], minors[-1]) if minor not in minors)
    return SpecifierSet(",".join([f">=3.{minors[0]}", f"<3.{minors[-1] + 1}", *gaps]))


def with_system_marker(draft: Draft, entry: Entry, origin: Origin) -> Entry:
    """A pin that was frozen on one machine must not be asked of the systems that cannot have it."""
    if entry.text("marker") or not (entry.text("version") or "").startswith("=="):
        return entry
    for system, patterns in _ONE_SYSTEM.items():
        if any(fnmatchcase(entry.name, pattern) for pattern in patterns):
            is_cuda = system == "linux" and "linux-aarch64" not in (draft.export.platforms if draft.export else ())
            marker = both(f'sys_platform == "{system}"', 'platform_machine == "x86_64"' if is_cuda else None)
            draft.note(origin, f"{entry.name} is not built for every platform, so it gets the marker {marker}")
            return entry.changed(marker=marker)
    return entry
