"""The entries that a local project implies, by saying in `[tool.uv.sources]` where its requirements come from.

Without them, an index's package of the same name would be locked in place of the folder next door.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.files import read_text
from lockgen.base.locations import absolute_url, portable_location, split_git_ref
from lockgen.base.toml import Document, Value
from lockgen.spec.addresses import read_direct, read_location
from lockgen.spec.model import Direct, Index, PythonEntry


def with_implied_entries(entries: Sequence[PythonEntry], spec: Document) -> list[PythonEntry]:
    """Return the entries and those that their projects imply in turn. A source that the spec itself gives wins."""
    sourced_by_spec = {entry.name for entry in entries if entry.source}
    found, seen = list(entries), set()
    for entry in found:
        key = (entry.name, entry.group, entry.extras, str(entry.marker))
        if entry.direct and entry.direct.kind == "path" and key not in seen:
            seen.add(key)
            found += _implied_by(entry, spec.path.parent / entry.direct.location, spec, sourced_by_spec)
    return found


def names_with_own_address(folder: Path) -> list[str]:
    """Return the requirements that a project takes from a folder, git or a URL."""
    file = folder / "pyproject.toml"
    if not file.is_file() or "sources" not in read_text(file):
        return []
    pyproject = Document(file).root
    names = map(canonicalize_name, pyproject["tool"]["uv"]["sources"].table())
    return [name for name in names if any(not source["index"].given for source in _sources_of(name, pyproject))]


def _implied_by(entry: PythonEntry, folder: Path, spec: Document, sourced_by_spec: set[str]) -> Iterator[PythonEntry]:
    assert entry.direct
    pyproject = _read_pyproject(folder, spec)
    if pyproject is None or entry.direct.requires is not None:
        return
    for requirement, item, extra in project_requirements(pyproject["project"], entry.extras):
        name = canonicalize_name(requirement.name)
        if name not in sourced_by_spec:
            extras = frozenset(map(canonicalize_name, requirement.extras))
            needed = replace(entry, name=name, specifier=SpecifierSet(), extras=extras, direct=None)
            yield from sourced_entries(needed, requirement, item, pyproject, extra=extra)


def sourced_entries(
    entry: PythonEntry, requirement: Requirement, item: Value, pyproject: Value, *, extra: str = "", group: str = ""
) -> Iterator[PythonEntry]:
    """Yield a copy of the entry for each source that a project gives the requirement, which is written at `item`."""
    spec, folder = pyproject.document.top, pyproject.document.path.parent
    sources = _sources_of(entry.name, pyproject) or _sources_of(entry.name, _workspace_root(folder, spec) or pyproject)
    if requirement.url and not sources:
        sources = [replace(item, raw=_source_at(requirement.url))]
    for source in sources:
        only_for = {"extra": extra, "group": group}
        if any(canonicalize_name(source[key].text() or name) != name for key, name in only_for.items()):
            continue
        is_member = source["workspace"].flag(False)
        yield replace(
            entry,
            origin=source.origin,
            source="pypi",
            marker=_all_of(filter(None, [entry.marker, requirement.marker, source["marker"].parsed(Marker)])),
            index=_index_of(source) if source["index"].given else None,
            direct=_member(entry.name, folder, source, spec) if is_member else _direct_of(source),
        )


def _source_at(url: str) -> dict[str, str | None]:
    """Return the URL of a requirement such as `name @ git+https://host/name@v1` as uv would write its source."""
    address, _, fragment = url.partition("#")
    if not address.startswith("git+"):
        return {"url": address}
    repository, ref = split_git_ref(address.removeprefix("git+"))
    return {"git": repository, "ref": ref, "subdirectory": dict(parse_qsl(fragment)).get("subdirectory")}


def _all_of(markers: Iterable[Marker]) -> Marker | None:
    """Join markers with `and`. Each counts once, or projects that need each other would add them without end."""
    texts = sorted({str(marker) for marker in markers}, key=len, reverse=True)
    needed = [text for at, text in enumerate(texts) if not any(text in longer for longer in texts[:at])]
    return Marker(" and ".join(f"({text})" for text in needed)) if needed else None


def _read_pyproject(folder: Path, spec: Document) -> Value | None:
    file = Path(os.path.normpath(folder / "pyproject.toml"))
    if file.resolve() == spec.path.resolve():
        return spec.root
    document = spec.including(file, partial(Document, top=spec)) if file.is_file() else None
    return document.root if document else None


def project_requirements(project: Value, extras: Iterable[str]) -> Iterator[tuple[Requirement, Value, str]]:
    """Yield each valid requirement of a project and of these extras, with where it is written and with its extra."""
    lists: dict[str, Value] = {"": project["dependencies"]}
    lists.update((canonicalize_name(extra), texts) for extra, texts in project["optional-dependencies"].table().items())
    wanted = ["", *sorted(extras)]
    for extra in wanted:
        for item in lists[extra].items() if extra in lists else ():
            try:
                requirement = Requirement(str(item.raw))
            except ValueError:
                continue
            if canonicalize_name(requirement.name) == canonicalize_name(str(project["name"].raw)):
                wanted += sorted(set(map(canonicalize_name, requirement.extras)) - set(wanted))
            else:
                yield requirement, item, extra


def _sources_of(name: str, pyproject: Value) -> list[Value]:
    for key, value in pyproject["tool"]["uv"]["sources"].table().items():
        if canonicalize_name(key) == name:
            return value.items() if isinstance(value.raw, list) else [value]
    return []


def _direct_of(source: Value) -> Direct | None:
    ref_key = next((key for key in ("rev", "tag", "branch") if source[key].given), "ref")
    return read_direct(source, ref_key)


def _index_of(source: Value) -> Index | None:
    name = source["index"].text()
    for index in source.document.root["tool"]["uv"]["index"].items():
        if index["name"].raw == name and (location := read_location(index["url"])):
            return Index(location, name, explicit=True)
    source["index"].report(f'there is no [[tool.uv.index]] named "{name}"')
    return None


def _workspace_root(folder: Path, spec: Document) -> Value | None:
    """Return the pyproject.toml of the uv workspace that a folder lies in, or None if it lies in none."""
    real = folder.resolve()
    for depth, above in enumerate([real, *real.parents]):
        file = above / "pyproject.toml"
        if file.is_file() and "workspace" in read_text(file):
            pyproject = _read_pyproject(folder.joinpath(*[".."] * depth), spec)
            if pyproject and pyproject["tool"]["uv"]["workspace"].given:
                return pyproject if real in map(Path.resolve, _member_folders(pyproject)) else None
    return None


def _member_folders(root: Value) -> list[Path]:
    folder = root.document.path.parent
    patterns = (item.text() or "." for item in root["tool"]["uv"]["workspace"]["members"].items())
    inside = [pattern for pattern in patterns if pattern.strip("./") and not pattern.startswith("/")]
    return [folder, *(member for pattern in inside for member in sorted(folder.glob(pattern)))]


def workspace_member(name: str, folder: Path, spec: Document) -> Path | None:
    """Return the folder of the project with this name in the uv workspace that `folder` lies in."""
    root = _workspace_root(folder, spec)
    for member in _member_folders(root) if root else ():
        pyproject = _read_pyproject(member, spec)
        if pyproject and canonicalize_name(str(pyproject["project"]["name"].raw)) == name:
            return member
    return None


def _member(name: str, folder: Path, source: Value, spec: Document) -> Direct | None:
    member = workspace_member(name, folder, spec)
    if member is None:
        source.report(f"{name} is not a member of the workspace", "give it an entry with a path in the spec")
        return None
    location = portable_location(absolute_url(".", member), spec.path.parent)
    return Direct("path", location, editable=source["editable"].flag(True))
