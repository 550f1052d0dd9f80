"""This module reads where a spec's packages come from: channels, indexes, git, URLs, paths and `[recipes]`."""

from __future__ import annotations

import os
import re
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.base.locations import (
    ARCHIVE_SUFFIXES,
    absolute_url,
    is_url,
    local_path,
    portable_location,
    with_ssh_scheme,
)
from lockgen.base.toml import Document, Value
from lockgen.spec.model import Direct, Index, RecipeOptions, RecipeSettings
from lockgen.spec.schema import INDEX_KEYS, RECIPE_KEYS

CHANNEL_NAME = r"\w[\w.-]*(/label/[\w.-]+)?"

# The keys of an entry that make sense only beside certain others.
_GOES_WITH = {"ref": ("git",), "subdirectory": ("git",), "editable": ("path",), "requires": ("git", "url", "path")}
_CREDENTIAL_IN_URL = "this URL holds a credential, which would be committed: use ~/.netrc or LOCKGEN_AUTH_<HOST>"


def read_locations(value: Value, default: tuple[str, ...] = (), *, names: str = "") -> tuple[str, ...]:
    """Return a list of URLs and paths, without repeats. An item may also be a name that matches the pattern `names`."""
    if not value.given:
        return default
    locations = (read_location(item, names) for item in value.items())
    return tuple(dict.fromkeys(location for location in locations if location))


def read_indexes(value: Value) -> tuple[Index, ...]:
    """Return the spec's `indexes`, each of which is written as a location or as a table."""
    if not value.given:
        return (Index("pypi"),)
    indexes = []
    for item in value.items():
        address = item
        if isinstance(item.raw, dict):
            item.allow_only(INDEX_KEYS)
            address = item["url"]
            if not address.given:
                address.report("this key is required")
        location = read_location(address, "pypi")
        if location:
            statuses = _read_statuses(item["missing-status"])
            indexes.append(
                Index(location, item["name"].text(), item["explicit"].flag(False), statuses, is_exempt(item))
            )
    return tuple(dict.fromkeys(indexes))


def is_exempt(table: Value) -> bool:
    """Return whether an entry or an index has `exclude-newer = false`."""
    value = table["exclude-newer"]
    if value.given and value.raw is not False:
        value.report("here this key can only be false", "put a date or an age above the first [table]")
    return value.raw is False


def _read_statuses(value: Value) -> tuple[int, ...]:
    found = set()
    for item in value.items():
        if isinstance(item.raw, int) and 400 <= item.raw < 500:
            found.add(item.raw)
        else:
            item.report("expected an HTTP status from 400 to 499, without quotes")
    return tuple(sorted(found))


def read_direct(entry: Value, ref_key: str = "ref") -> Direct | None:
    """Return the git repository, URL or path that an entry names, or None if it names none."""
    kinds = [kind for kind in ("git", "url", "path") if entry[kind].given]
    for key, companions in _GOES_WITH.items():
        if entry[key].given and not set(companions) & set(kinds):
            entry[key].report(f"this key goes with {' or '.join(companions)}")
    if len(kinds) > 1:
        entry.report(f"{' and '.join(kinds)} name two different sources", "keep one of them")
    requires = _read_requirements(entry["requires"])
    folder = entry.document.top.path.parent
    repository = entry["git"].parsed(lambda text: _parse_repository(text, entry.document))
    if repository:
        ref, subdirectory = entry[ref_key].parsed(_parse_ref), entry["subdirectory"].parsed(_parse_subdirectory)
        return Direct("git", repository, ref, subdirectory, requires=requires)
    location = read_location(entry["url"]) or read_location(entry["path"])
    if location is None:
        return None
    editable = entry["editable"].flag(False)
    if not is_url(location) and (folder / location).is_dir():
        return Direct("path", location, editable=editable, requires=requires)
    if editable:
        entry["editable"].report("only a folder can be editable")
    file_path = urlsplit(location).path if is_url(location) else location
    if not file_path.endswith(ARCHIVE_SUFFIXES):
        entry[kinds[0]].report("this is neither a folder, a wheel nor an sdist")
    return Direct("url", location, requires=requires)


def _read_requirements(value: Value) -> tuple[str, ...] | None:
    if not value.given:
        return None
    requirements = (item.parsed(Requirement) for item in value.items())
    return tuple(sorted(str(requirement) for requirement in requirements if requirement))


def read_location(value: Value, names: str = "") -> str | None:
    """Return a URL, a path relative to the spec, or a name that matches the pattern `names`."""
    return value.parsed(lambda text: _parse_location(text, value.document, names))


def _parse_location(text: str, document: Document, names: str) -> str:
    """Return a name that matches the pattern `names`, a URL, or a path relative to the spec in its `./` form."""
    folder = document.path.parent
    if not text or not text.isprintable():
        raise ValueError("expected a name, a URL or a folder")
    # A folder beside the spec that is called "conda-forge", say, is meant only if it is laid out as a channel.
    if re.fullmatch(names, text) and not (folder / text / "noarch").is_dir():
        return text
    if is_url(text) and not text.startswith("file:"):
        parts = urlsplit(text)
        if "@" in parts.netloc or parts.path.startswith("/t/"):
            raise ValueError(_CREDENTIAL_IN_URL)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(f'"{text}" is not an http or https URL')
        return text
    url = absolute_url(os.path.expanduser(text), folder)  # noqa: PTH111
    path = local_path(url)
    if path is None or not path.exists():
        raise ValueError(f'"{text}" does not exist (paths are relative to the spec)')
    return portable_location(url, document.top.path.parent)


def _parse_repository(text: str, document: Document) -> str:
    text = with_ssh_scheme(text.removeprefix("git+"))
    if not text.startswith("ssh://"):
        return _parse_location(text, document, "")
    parts = urlsplit(text)
    if parts.password:
        raise ValueError(_CREDENTIAL_IN_URL)
    if not re.fullmatch(r"(\w[\w.-]*@)?\w[\w.-]*(:\d+)?", parts.netloc) or not text.isprintable():
        raise ValueError(f'"{text}" is not an ssh URL')
    return text


def _parse_ref(text: str) -> str:
    if not re.fullmatch(r"\w[\w./+-]*", text):
        raise ValueError(f'"{text}" is not a branch, a tag or a commit')
    return text


def _parse_subdirectory(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not re.fullmatch(r"[\w./ -]+", text):
        raise ValueError(f'"{text}" is not a folder inside the repository')
    return str(path)


def read_recipe_settings(table: Value) -> RecipeSettings:
    """Return the `[recipes]` table: the recipe folders, and the patches and checkouts for each package."""
    options: dict[str, RecipeOptions] = {}
    for key, value in table.table().items():
        if key != "folders" and not isinstance(value.raw, dict):
            value.report("unknown key", "use folders, or a table for one package such as [recipes.jaxlib]")
        elif key != "folders":
            options[canonicalize_name(key)] = _read_recipe_options(value)
    folders = _read_existing_paths(table["folders"], "folder")
    return RecipeSettings(folders if table["folders"].given else None, options)


def _read_recipe_options(table: Value) -> RecipeOptions:
    table.allow_only(RECIPE_KEYS)
    checkouts = {}
    for name, value in sorted(table["checkouts"].table().items()):
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
            value.report("a checkout's name may hold only small letters, digits, '_' and '-'")
            continue
        path = read_existing_path(value, "folder")
        if path:
            checkouts[name] = path
    return RecipeOptions(_read_existing_paths(table["patches"], "file"), checkouts)


def _read_existing_paths(value: Value, kind: Literal["file", "folder"]) -> tuple[str, ...]:
    paths = (read_existing_path(item, kind) for item in value.items())
    return tuple(path for path in paths if path)


def read_existing_path(value: Value, kind: Literal["file", "folder"]) -> str | None:
    """Return the path of a file or folder that must exist, relative to the spec even if a base names it."""
    folder = value.document.path.parent

    def parse(text: str) -> str:
        is_path = text and text.isprintable() and not is_url(text)
        exists = Path.is_dir if kind == "folder" else Path.is_file
        if not (is_path and exists(folder / text)):
            raise ValueError(f'"{text}" is not a {kind} (paths are relative to the spec)')
        return portable_location(absolute_url(text, folder), value.document.top.path.parent)

    return value.parsed(parse)
