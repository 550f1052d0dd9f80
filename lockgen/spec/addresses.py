"""Reading where packages come from: channels, indexes, find-links, git, URLs, paths and `[recipes]`."""

from __future__ import annotations

import os
import re
from pathlib import PurePosixPath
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

DIRECT_KEYS = ("git", "ref", "subdirectory", "url", "path", "editable", "requires")

_GOES_WITH = {"ref": ("git",), "subdirectory": ("git",), "editable": ("path",), "requires": ("git", "url", "path")}
_CREDENTIAL = "this URL holds a credential, which would be committed: use ~/.netrc or LOCKGEN_AUTH_<HOST>"


def read_locations(value: Value, default: tuple[str, ...], *, names: str) -> tuple[str, ...]:
    if not value.given:
        return default
    return tuple(dict.fromkeys(filter(None, (_read_location(item, names) for item in value.items()))))


def read_indexes(value: Value) -> tuple[Index, ...]:
    if not value.given:
        return (Index("pypi"),)
    indexes = []
    for item in value.items():
        if isinstance(item.raw, dict):
            item.allow_only(("name", "url", "explicit", "missing-status"))
            if not item["url"].given:
                item["url"].report("this key is required")
        if location := _read_location(item["url"] if isinstance(item.raw, dict) else item, "pypi"):
            indexes.append(
                Index(location, item["name"].text(), item["explicit"].flag(False), _statuses(item["missing-status"]))
            )
    return tuple(dict.fromkeys(indexes))


def _statuses(value: Value) -> tuple[int, ...]:
    found = set()
    for item in value.items():
        if isinstance(item.raw, int) and 400 <= item.raw < 500:
            found.add(item.raw)
        else:
            item.report("expected an HTTP status from 400 to 499, without quotes")
    return tuple(sorted(found))


def read_direct(entry: Value) -> Direct | None:
    kinds = [kind for kind in ("git", "url", "path") if entry[kind].given]
    for key, companions in _GOES_WITH.items():
        if entry[key].given and not set(companions) & set(kinds):
            entry[key].report(f"this key goes with {' or '.join(companions)}")
    if len(kinds) > 1:
        entry.report(f"{' and '.join(kinds)} name two different sources", "keep one of them")
    listed = (item.parsed(lambda text: str(Requirement(text))) for item in entry["requires"].items())
    requires = tuple(sorted(filter(None, listed))) if entry["requires"].given else None
    folder = entry.document.top.path.parent
    if repository := entry["git"].parsed(lambda text: _repository(text, entry.document)):
        ref, subdirectory = entry["ref"].parsed(_ref), entry["subdirectory"].parsed(_subdirectory)
        return Direct("git", repository, ref, subdirectory, requires=requires)
    location = _read_location(entry["url"], "") or _read_location(entry["path"], "")
    if location is None:
        return None
    editable = entry["editable"].flag(False)
    if not is_url(location) and (folder / location).is_dir():
        return Direct("path", location, editable=editable, requires=requires)
    if editable:
        entry["editable"].report("only a folder can be editable")
    if not (urlsplit(location).path if is_url(location) else location).endswith(ARCHIVE_SUFFIXES):
        entry[kinds[0]].report("this is neither a folder, a wheel nor an sdist")
    return Direct("url", location, requires=requires)


def _read_location(value: Value, names: str) -> str | None:
    return value.parsed(lambda text: _location(text, value.document, names))


def _location(text: str, document: Document, names: str) -> str:
    """A name that matches `names`, a URL, or a path relative to the spec in its `./` form."""
    folder = document.path.parent
    if not text or not text.isprintable():
        raise ValueError("expected a name, a URL or a folder")
    # A folder beside the spec that is called "conda-forge", say, is meant only if it is laid out as a channel.
    if re.fullmatch(names, text) and not (folder / text / "noarch").is_dir():
        return text
    if is_url(text) and not text.startswith("file:"):
        parts = urlsplit(text)
        if "@" in parts.netloc or parts.path.startswith("/t/"):
            raise ValueError(_CREDENTIAL)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(f'"{text}" is not an http or https URL')
        return text
    url = absolute_url(os.path.expanduser(text), folder)  # noqa: PTH111
    path = local_path(url)
    if path is None or not path.exists():
        raise ValueError(f'"{text}" does not exist (paths are relative to the spec)')
    return portable_location(url, document.top.path.parent)


def _repository(text: str, document: Document) -> str:
    text = with_ssh_scheme(text.removeprefix("git+"))
    if not text.startswith("ssh://"):
        return _location(text, document, "")
    parts = urlsplit(text)
    if parts.password:
        raise ValueError(_CREDENTIAL)
    if not re.fullmatch(r"(\w[\w.-]*@)?\w[\w.-]*(:\d+)?", parts.netloc) or not text.isprintable():
        raise ValueError(f'"{text}" is not an ssh URL')
    return text


def _ref(text: str) -> str:
    if not re.fullmatch(r"\w[\w./+-]*", text):
        raise ValueError(f'"{text}" is not a branch, a tag or a commit')
    return text


def _subdirectory(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not re.fullmatch(r"[\w./ -]+", text):
        raise ValueError(f'"{text}" is not a folder inside the repository')
    return str(path)


def read_recipe_settings(table: Value) -> RecipeSettings:
    options: dict[str, RecipeOptions] = {}
    for key, value in table.table().items():
        if key != "folders" and not isinstance(value.raw, dict):
            value.report("unknown key", "use folders, or a table for one package such as [recipes.jaxlib]")
        elif key != "folders":
            options[canonicalize_name(key)] = _recipe_options(value)
    folders = tuple(filter(None, (read_existing_path(item, "folder") for item in table["folders"].items())))
    return RecipeSettings(folders if table["folders"].given else None, options)


def _recipe_options(table: Value) -> RecipeOptions:
    table.allow_only(("patches", "checkouts"))
    checkouts = {}
    for name, value in sorted(table["checkouts"].table().items()):
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
            value.report("a checkout's name may hold only small letters, digits, '_' and '-'")
        elif path := read_existing_path(value, "folder"):
            checkouts[name] = path
    return RecipeOptions(
        tuple(filter(None, (read_existing_path(item, "file") for item in table["patches"].items()))), checkouts
    )


def read_existing_path(value: Value, kind: str) -> str | None:
    folder = value.document.path.parent

    def parse(text: str) -> str:
        usable = text and text.isprintable() and not is_url(text)
        if not usable or not ((folder / text).is_dir() if kind == "folder" else (folder / text).is_file()):
            raise ValueError(f'"{text}" is not a {kind} (paths are relative to the spec)')
        return portable_location(absolute_url(text, folder), value.document.top.path.parent)

    return value.parsed(parse)
