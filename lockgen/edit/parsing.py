"""Parses one requirement, as pip or conda would take it, into an entry of a spec."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import tomlkit
from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from rattler import MatchSpec
from rattler.exceptions import InvalidMatchSpecError

from lockgen.base import secrets
from lockgen.base.errors import InputError, LockgenError
from lockgen.base.locations import (
    ARCHIVE_SUFFIXES,
    file_name,
    is_url,
    portable_location,
    split_git_ref,
)
from lockgen.base.toml import Document
from lockgen.base.wording import listed
from lockgen.edit.entry import Entry
from lockgen.sources.direct.tree import read_folder
from lockgen.spec.addresses import read_direct
from lockgen.spec.targets import PLATFORMS

_CONDA_KEYS = ("version", "build", "channel")
_SUBDIR = rf"/({'|'.join(PLATFORMS)}|noarch|linux-ppc64le)/?$"
# One `key=value` in a match spec's brackets. The value has single quotes, double quotes or none.
_BRACKET_OPTION = re.compile(r"""(\w+)\s*=\s*(?:'(.*?)'|"(.*?)"|([^,\]]*))""")
_NAMED = re.compile(r"(?P<name>[A-Za-z0-9][\w.-]*)\s*(?P<extras>\[[^\]]*\])?\s*@\s*(?P<place>.+)")


def entry_from_argument(
    text: str, spec_folder: Path, *, conda: bool = False, editable: bool = False, offline: bool = False
) -> Entry:
    """Parse one package argument of `lockgen add`. Raises InputError."""
    clean = secrets.without_credentials(text)
    if clean != text:
        raise InputError(f"{clean}: the URL holds a credential, which would be committed", hint=secrets.ADVICE)
    try:
        if conda:
            entry, lost = conda_entry(text)
            if lost:
                raise ValueError(f'"{text}": a spec has no key for {listed(lost)}')
        elif "::" in text.partition("/")[0]:
            raise InputError(f'"{text}" names a conda channel', hint="add it with --conda")
        else:
            entry = pip_entry(text, Path(), spec_folder, editable=editable, offline=offline)
    except ValueError as error:
        raise InputError(str(error)) from error
    if editable and not entry.fields.get("editable"):
        raise InputError(f'"{text}" is not a folder, and only a folder can be editable')
    if entry.name == "python":
        raise InputError("Python is not a dependency here", hint='it is the python key of a spec: python = "3.12"')
    return entry


def conda_entry(line: str) -> tuple[Entry, list[str]]:
    """Parse a match spec. Return the entry, and the parts that a spec has no key for. Raises ValueError."""
    text = " ".join(line.split())
    if "/" in text and text.partition("#")[0].endswith((".conda", ".tar.bz2")):
        raise ValueError(f"{file_name(text)} is a package file; name the package and list its channel instead")
    # The channel is taken as written, since rattler would resolve it against the current folder.
    head, bracket, options = text.partition("[")
    channel, _, head = head.rpartition("::")
    pairs = {key: "".join(spellings) for key, *spellings in _BRACKET_OPTION.findall(options)}
    # Spaces around a single `=` would make rattler read the version as a build.
    head = re.sub(r"\s*(?<![<>!~=])=(?!=)\s*", "=", head.strip())
    try:
        parsed = MatchSpec(head + bracket + options)
    except InvalidMatchSpecError:
        raise ValueError(f'"{text}" is not a conda match spec such as "numpy>=1.26" or "hdf5=1.14.*=nompi*"') from None
    lost = [key for key in pairs if key not in _CONDA_KEYS]
    channel = pairs.get("channel", channel).strip()
    if re.search(_SUBDIR, channel):
        channel = re.sub(_SUBDIR, "", channel)
        lost.append("subdir")
    name = parsed.name.normalized if parsed.name else None
    if not name:
        raise ValueError(f'"{text}" names no package')
    build = None if parsed.build == "*" else parsed.build
    return Entry.of(name, version=parsed.version, build=build, channel=channel), lost


def pip_entry(
    line: str, written_in: Path, spec_folder: Path, *, editable: bool = False, offline: bool = False
) -> Entry:
    """Parse a requirement, a URL or a path. Raises ValueError.

    A path in the line is relative to the folder `written_in`. In the entry it is relative to the spec.
    """
    text = line.strip()
    # A URL may contain a semicolon, so after a URL the semicolon of a marker needs a space beside it.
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
        return _index_entry(address).changed(marker=marker)
    return _direct_entry(place, label, written_in, spec_folder, editable, offline).changed(marker=marker)


def local_location(text: str, written_in: Path, spec_folder: Path) -> str:
    """Rewrite a path or a `file:` URL that is relative to `written_in`, so that it is right in the spec."""
    if text.startswith("file:"):
        text = unquote(re.sub(r"^file:(//(localhost(?=/))?)?", "", text))
    # Hatch, PDM and uv have these words for the project's own folder.
    text = re.sub(r"^(\{root:uri\}|/?\$\{PROJECT_ROOT\})", ".", text).replace("\\", "/")
    home = Path.home() / text[2:] if text.startswith("~/") else None
    return portable_location((home or written_in / text).resolve().as_uri(), spec_folder)


def _index_entry(text: str) -> Entry:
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


def _direct_entry(place: str, label: str, written_in: Path, spec_folder: Path, editable: bool, offline: bool) -> Entry:
    """Make the entry for a git repository, a URL or a path. `label` is its name and extras, if they were given."""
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
        repository, ref = split_git_ref(place.removeprefix("git+"))
        if repository.startswith("file:"):
            repository = local_location(repository, written_in, spec_folder)
        label = label or _name_in_git(repository, ref, subdirectory, spec_folder, offline)
        return _index_entry(label + extras).changed(git=repository, ref=ref, subdirectory=subdirectory)
    if subdirectory and place.endswith(ARCHIVE_SUFFIXES):
        raise ValueError(f"{place}: a subdirectory can be locked in a git repository, but not in an archive")
    if is_url(place) and not place.startswith("file:"):
        return _index_entry((label or _archive_name(place)) + extras).changed(url=place)
    path = local_location(f"{place}/{subdirectory}" if subdirectory else place, written_in, spec_folder)
    local = spec_folder / path
    if not local.exists():
        raise ValueError(f"{place} does not exist")
    label = label or (project_name(local) if local.is_dir() else _archive_name(path))
    return _index_entry(label + extras).changed(path=path, editable=editable and local.is_dir())


def _name_in_git(repository: str, ref: str | None, subdirectory: str | None, spec_folder: Path, offline: bool) -> str:
    """Fetch a repository, as the solve would anyway, and read its project's name. None of its code runs."""
    from lockgen.net.http import Http
    from lockgen.sources.direct.repository import Repository

    try:
        # The spec's own reader vets the address before git gets it.
        keys = {"git": repository, "ref": ref, "subdirectory": subdirectory}
        document = Document(spec_folder / "entry", tomlkit.dumps({key: value for key, value in keys.items() if value}))
        direct = read_direct(document.root)
        document.raise_problems()
        assert direct
        with contextlib.closing(Http(offline=offline)) as http:
            source = Repository(direct.location, spec_folder, http)
            return project_name(source.checkout(source.resolve(direct.ref)) / (direct.subdirectory or ""))
    except (LockgenError, ValueError) as error:
        cause = "no file there states it"
        if isinstance(error, LockgenError):
            cause = error.problems[0].message.split(": ", 1)[-1]
        raise ValueError(
            f'the name of the package in {repository} cannot be read ({cause}); write "NAME @ git+URL"'
        ) from error


def _archive_name(location: str) -> str:
    name = file_name(location)
    match = re.match(r"([A-Za-z0-9][\w.-]*?)-\d", name)
    if match and name.endswith(ARCHIVE_SUFFIXES):
        return match[1]
    raise ValueError(f'{location} does not say which package it holds; write "NAME @ {location}"')


def project_name(folder: Path) -> str:
    """Return the name of the project in a folder. Raises ValueError if no file states it."""
    if name := read_folder(folder).metadata.name:
        return name
    raise ValueError(f'no pyproject.toml, setup.cfg or setup.py in {folder} states a name; write "NAME @ PATH"')
