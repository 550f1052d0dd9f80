"""What pip takes as one requirement, as an entry: PEP 508, a URL, a git address or a path."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit, urlunsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from lockgen.base.locations import ARCHIVE_SUFFIXES, file_name, is_url, portable, with_ssh_scheme
from lockgen.edit.entry import Entry
from lockgen.edit.project_name import project_name

_NAMED = re.compile(r"(?P<name>[A-Za-z0-9][\w.-]*)\s*(?P<extras>\[[^\]]*\])?\s*@\s*(?P<place>.+)")


def pip_entry(line: str, written_in: Path, spec_folder: Path, *, editable: bool = False) -> Entry:
    """Paths in the line are relative to `written_in`, and in the entry to the spec. Raises ValueError."""
    text = line.strip()
    # A URL may hold a semicolon, so there the marker's needs a space beside it.
    address, *condition = re.split(r"\s;|;\s" if is_url(text) else ";", text, maxsplit=1)
    address = address.strip()
    try:
        marker = str(Marker(condition[0].strip())) if condition else None
    except InvalidMarker:
        raise ValueError(f'"{condition[0].strip()}" is not a marker such as python_version < "3.12"') from None
    if named := _NAMED.fullmatch(address):
        place, label = named["place"], named["name"] + (named["extras"] or "")
    elif editable or re.search(r"[/\\]|^\.|^file:", address) or address.endswith(ARCHIVE_SUFFIXES):
        place, label = address, ""
    else:
        return _requirement(address).changed(marker=marker)
    return _direct(place, label, written_in, spec_folder, editable).changed(marker=marker)


def local_location(text: str, written_in: Path, spec_folder: Path) -> str:
    """A path or a `file:` URL from another file, as the spec has to spell it."""
    if text.startswith("file:"):
        text = unquote(re.sub(r"^file:(//(localhost(?=/))?)?", "", text))
    # Hatch, PDM and uv have these words for the project's own folder.
    text = re.sub(r"^(\{root:uri\}|/?\$\{PROJECT_ROOT\})", ".", text).replace("\\", "/")
    home = Path.home() / text[2:] if text.startswith("~/") else None
    return portable((home or written_in / text).resolve().as_uri(), spec_folder)


def _requirement(text: str) -> Entry:
    try:
        parsed = Requirement(text)
    except InvalidRequirement:
        single = re.fullmatch(r"([\w.-]+)\s*=\s*(\d[\w.*]*)", text)
        advice = f'write "{single[1]}=={single[2]}"' if single else 'write one such as "numpy>=1.26"'
        raise ValueError(f'"{text}" is not a PEP 508 requirement; {advice}') from None
    extras = tuple(sorted(map(canonicalize_name, parsed.extras)))
    # Lower bounds first, as people write them.
    bounds = sorted(map(str, parsed.specifier), key=lambda bound: (not bound.startswith(">"), bound))
    return Entry.of(canonicalize_name(parsed.name), version=",".join(bounds), extras=extras)


def _direct(place: str, label: str, written_in: Path, spec_folder: Path, editable: bool) -> Entry:
    if re.match(r"(hg|svn|bzr)\+|(git\+)?git://", place):
        raise ValueError(f"{place}: only git repositories over https or ssh, or in a folder, can be locked")
    extras = ""
    if suffix := re.search(r"\[[\w\s,.-]*\]$", place):
        place, extras = place[: suffix.start()].rstrip(), suffix[0]
    fragment: dict[str, str] = {}
    if is_url(place) or place.startswith(("git+", "file:")):
        place, _, rest = place.partition("#")
        fragment = dict(parse_qsl(rest))
    label = label or fragment.get("egg", "")
    subdirectory = fragment.get("subdirectory")
    if place.startswith("git+"):
        repository, ref = _repository(place.removeprefix("git+"))
        if repository.startswith("file:"):
            repository = local_location(repository, written_in, spec_folder)
        if not label:
            raise ValueError(f'{place} does not say which package it holds; write "NAME @ {place}"')
        return _requirement(label + extras).changed(git=repository, ref=ref, subdirectory=subdirectory)
    if subdirectory and place.endswith(ARCHIVE_SUFFIXES):
        raise ValueError(f"{place}: a subdirectory can be locked in a git repository, but not in an archive")
    if is_url(place) and not place.startswith("file:"):
        return _requirement((label or _archive_name(place)) + extras).changed(url=place)
    path = local_location(f"{place}/{subdirectory}" if subdirectory else place, written_in, spec_folder)
    local = spec_folder / path
    if not local.exists():
        raise ValueError(f"{place} does not exist")
    label = label or (project_name(local) if local.is_dir() else _archive_name(path))
    return _requirement(label + extras).changed(path=path, editable=editable and local.is_dir())


def _repository(address: str) -> tuple[str, str | None]:
    parts = urlsplit(with_ssh_scheme(address))
    path, at, ref = parts.path.rpartition("@")
    return urlunsplit(parts._replace(path=path if at else ref)), unquote(ref) if at else None


def _archive_name(location: str) -> str:
    name = file_name(location)
    if name.endswith(ARCHIVE_SUFFIXES) and (match := re.match(r"([A-Za-z0-9][\w.-]*?)-\d", name)):
        return match[1]
    raise ValueError(f'{location} does not say which package it holds; write "NAME @ {location}"')
