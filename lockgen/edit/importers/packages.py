"""Adds one conda or pip requirement to a draft, from a line of text or from a TOML table.

pixi, uv and Poetry write such tables, and their index options, in nearly the same way.
"""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from rattler import Version, VersionSpec

from lockgen.base.facts import is_kind
from lockgen.base.toml import Origin, Value
from lockgen.base.wording import listed
from lockgen.edit.entry import CONDA, Entry
from lockgen.edit.importers.conditions import MINORS, all_of, widen_to_minor_versions
from lockgen.edit.importers.draft import Dependency, Draft
from lockgen.edit.parsing import conda_entry, pip_entry
from lockgen.spec.entries import mentions_extra
from lockgen.spec.targets import FLOOR_OF

_ENTRY_KEYS = ("version", "extras", "git", "branch", "tag", "rev", "subdirectory", "url", "path", "editable", "develop")
_MARKER_KEYS = ("marker", "markers", "env-markers")


def read_conda(draft: Draft, line: str, origin: Origin) -> Entry:
    """Parse a conda requirement of an imported file, and warn of the parts that a spec cannot hold."""
    entry, lost = conda_entry(draft.scrubbed(line, origin))
    if lost:
        draft.not_carried(origin, f"the {listed(lost)} of {entry.name}")
    return entry


def read_pip(draft: Draft, line: str, origin: Origin, *, editable: bool = False) -> Entry:
    """Parse a pip requirement of an imported file, and record its hash if it has one."""
    line = draft.scrubbed(line, origin)
    # `pip freeze` gives a conda package as the folder that it was built in, on conda-forge's machine.
    frozen = re.fullmatch(r"\s*([\w.-]+)\s*@\s*file:///(\S*/(?:work|dist/\S+\.whl))(#\S*)?\s*", line)
    if frozen and not Path("/", frozen[2]).exists():
        line, name = frozen[1], canonicalize_name(frozen[1])
        draft.note(
            origin, f"{line} is taken by name, in any version: its path is where conda built it", "warning", name
        )
        draft.built_by_conda.add(name)
    entry = pip_entry(line, Path(origin.file).parent, draft.folder, editable=editable, offline=draft.offline)
    if editable and not entry.fields.get("editable"):
        draft.warn(origin, f"{entry.name} will not be editable, as only a local folder can be")
    if digest := re.search(r"[#&]sha256=([0-9a-fA-F]{64})", line):
        draft.hashes.setdefault(entry.name, set()).add(digest[1].lower())
    return entry


def add_dependency(draft: Draft, dep: Dependency) -> None:
    """Add a requirement to the draft. Python and virtual packages become settings, and the rest entries."""
    entry, origin = dep.entry, dep.origin
    if entry.name == "python":
        _add_python(draft, entry, origin, conda=dep.table == CONDA)
    elif entry.name.startswith("__"):
        version = re.match(r"[>=]*(\d+(?:\.\d+)?)", entry.text("version") or "")
        if entry.name in FLOOR_OF and version:
            draft.floors[FLOOR_OF[entry.name]] = version[1]
        else:
            draft.not_carried(origin, entry.name, "virtual packages come from a target's glibc, macos and cuda")
    else:
        if channel := entry.text("channel"):
            entry = entry.changed(channel=draft.add_channel(channel, origin, for_one_entry=True))
        if marker := entry.text("marker"):
            entry = entry.changed(marker=widen_to_minor_versions(marker))
            if entry.text("marker") != marker:
                draft.note(origin, f"the marker of {entry.name} is widened to whole minor versions of Python")
            if mentions_extra(marker):
                raise ValueError(f"the marker of {entry.name} depends on an extra; take that out, and use --group")
        draft.deps.append(replace(dep, entry=entry))


def _add_python(draft: Draft, entry: Entry, origin: Origin, *, conda: bool) -> None:
    bound = entry.text("version") or ""
    if lost := sorted(entry.fields.keys() - {"version"}):
        draft.not_carried(origin, f"the {listed(lost)} of Python", "a spec gives one version range for all targets")
    if bound:
        draft.python.append((conda_to_pep_440(bound) if conda else SpecifierSet(bound), origin))


def conda_to_pep_440(bound: str) -> SpecifierSet:
    """Translate conda's bound on a version. A bound with alternatives is taken to be about Python."""
    if "|" not in bound and "(" not in bound:
        clauses = (re.sub(r"^(?=\d)", "==", clause) for clause in bound.split(","))
        return SpecifierSet(",".join(re.sub(r"^==(\d+\.\d+\.\d+)\.\*$", r"==\1", clause) for clause in clauses))
    allowed = VersionSpec(bound)
    minors = []
    for minor in MINORS:
        if any(allowed.matches(Version(f"3.{minor}.{patch}")) for patch in range(40)):
            minors.append(minor)
    if not minors:
        raise ValueError(f'"{bound}" allows no Python from 3.{MINORS[0]} on')
    gaps = (f"!=3.{minor}.*" for minor in range(minors[0], minors[-1]) if minor not in minors)
    return SpecifierSet(",".join([f">=3.{minors[0]}", f"<3.{minors[-1] + 1}", *gaps]))


def with_system_marker(draft: Draft, entry: Entry, origin: Origin) -> Entry:
    """Give a marker to a pin of a package that only one system has, so that the other targets solve."""
    if entry.text("marker") or not (entry.text("version") or "").startswith("=="):
        return entry
    for system in ("linux", "darwin", "win32"):
        if is_kind(entry.name, system):
            is_cuda = system == "linux" and "linux-aarch64" not in (draft.export.platforms if draft.export else ())
            marker = all_of(f'sys_platform == "{system}"', 'platform_machine == "x86_64"' if is_cuda else None)
            text = f"{entry.name} is not built for every platform, so it gets the marker {marker}"
            draft.note(origin, text, about=entry.name)
            return entry.changed(marker=marker)
    return entry


def read_table_entry(draft: Draft, name: str, value: Value, bound: str, own_keys: Collection[str] = ()) -> Entry:
    """Read a PyPI dependency from TOML. `bound` is its PEP 440 bound; the caller reads `own_keys` itself."""
    origin = value.origin
    if isinstance(value.raw, dict):
        warn_of_unknown_keys(draft, value, (*_ENTRY_KEYS, *_MARKER_KEYS, *own_keys))
    extras = ",".join(text_list(value["extras"]))
    entry = read_pip(draft, f"{name}[{extras}] {'' if bound.strip() == '*' else bound}", origin)
    if repository := value["git"].text():
        ref = value["rev"].text() or value["tag"].text() or value["branch"].text()
        repository = repository.removeprefix("git+")
        scheme = "" if ":" in repository else "file:"
        source = read_pip(draft, f"{name} @ git+{scheme}{repository}", origin)
        source = source.changed(
            ref=ref or source.text("ref"), subdirectory=value["subdirectory"].text() or source.text("subdirectory")
        )
    elif location := value["url"].text() or value["path"].text():
        inner = value["subdirectory"].text()
        if inner:
            location += f"#subdirectory={inner}" if value["url"].given else f"/{inner}"
        editable = value["editable"].flag(False) or value["develop"].flag(False)
        source = read_pip(draft, f"{name} @ {location}", origin, editable=editable)
    else:
        source = Entry(name)
    marker = next(filter(None, (value[key].text() for key in _MARKER_KEYS)), None)
    return entry.changed(**source.fields, marker=marker and str(Marker(marker)))


def read_index_options(draft: Draft, options: Value, extra_key: str) -> None:
    """Read the keys that pixi and uv name after pip's index options."""
    with draft.reading(options.origin):
        if url := options["index-url"].text():
            draft.add_index(url, options["index-url"].origin, default=True)
        for item in options[extra_key].items():
            draft.add_index(item.text() or "", item.origin)
        for item in options["find-links"].items():
            location = item["url"].text() or item["path"].text() if isinstance(item.raw, dict) else item.text()
            draft.add_find_links(location or "", item.origin)


def read_exclude_newer(draft: Draft, value: Value) -> None:
    """Read pixi's or uv's `exclude-newer`, which is a date, a time or an age."""
    if not value.given:
        return
    if re.fullmatch(r"\d{1,4}\s*(h|hours?|d|days?|w|weeks?)", str(value.raw), re.IGNORECASE):
        draft.exclude_newer = str(value.raw)
        return
    try:
        moment = datetime.datetime.fromisoformat(str(value.raw))
    except ValueError:
        draft.not_carried(value.origin, "exclude-newer", 'a spec takes a date, or an age such as "7 days"')
        return
    # pixi and uv include the whole of a day that is given without a time, where a spec means its start.
    if len(str(value.raw)) <= len("2026-01-01"):
        moment += datetime.timedelta(days=1)
    draft.exclude_newer = moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


def warn_of_unknown_keys(draft: Draft, table: Value, known: Collection[str]) -> None:
    """Warn that each key of a table that is not `known` was left out of the spec."""
    for key, value in table.table().items():
        if key not in known:
            draft.not_carried(value.origin, ".".join(str(part) for part in value.key if isinstance(part, str)))


def text_list(value: Value) -> list[str]:
    """Return the strings of a value that may be one string or a list."""
    return list(filter(None, (item.text() for item in value.one_or_more())))
