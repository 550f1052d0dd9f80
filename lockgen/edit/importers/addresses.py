"""Channels, indexes and find-links, from the spelling of other tools to the spec's."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from lockgen.base.locations import is_url
from lockgen.base.toml import Origin
from lockgen.edit.importers.draft import Draft
from lockgen.edit.parsing import local_location
from lockgen.sources.conda.channels import channel_url
from lockgen.sources.pypi.indexes import default_index
from lockgen.spec.model import Index

DEFAULT_CHANNEL = "conda-forge"


def location(draft: Draft, text: str, origin: Origin) -> str:
    """A URL without its credentials, or a path that was relative to the file at `origin`."""
    text = draft.public(text.strip(), origin)
    if is_url(text) and not text.startswith("file:"):
        return text
    return local_location(text, Path(origin.file).parent, draft.folder)


def add_channel(draft: Draft, text: str, origin: Origin) -> str | None:
    """List the channel, and return its name in the spec; None if conda-forge stands in for it."""
    text = text.strip()
    if text.lower() == "nodefaults":
        draft.note(origin, "nodefaults is not needed: lockgen uses only the channels that a spec lists")
        return None
    if re.fullmatch(r"defaults|(.*/)?pkgs/(main|r|msys2|free)/?", text, re.IGNORECASE) and not is_url(text):
        draft.warn(origin, f"{DEFAULT_CHANNEL} stands in for {text}, which only conda knows; to keep it, list its URL")
        add_channel(draft, DEFAULT_CHANNEL, origin)
        return None
    is_name = re.fullmatch(r"\w[\w.-]*(/label/[\w.-]+)?", text)
    if is_name and not (Path(origin.file).parent / text / "noarch").is_dir():
        channel = text.lower() if text.lower() == DEFAULT_CHANNEL else text
    else:
        channel = location(draft, text, origin).rstrip("/")
    url = channel_url(channel, draft.folder)
    known = next((listed for listed in draft.channels if channel_url(listed, draft.folder) == url), None)
    if known is None:
        draft.channels.append(channel)
    return known or channel


def add_index(
    draft: Draft, text: str, origin: Origin, *, name: str | None = None, explicit: bool = False, default: bool = False
) -> str:
    """List the index, and return the name by which an entry is tied to it."""
    place = "pypi" if text.lower() == "pypi" else location(draft, text, origin)
    if place.rstrip("/") == default_index().rstrip("/"):
        place = "pypi"
    index = Index(place, name, explicit)
    if default:
        if draft.default_index not in (None, Index("pypi"), index):
            draft.warn(origin, "this replaces the main index that an earlier line chose")
        draft.default_index = index
        return name or place
    for at, known in enumerate(draft.indexes):
        if known.location.rstrip("/") == place.rstrip("/"):
            draft.indexes[at] = replace(known, name=known.name or name, explicit=known.explicit and explicit)
            return known.name or name or known.location
    draft.indexes.append(index)
    if not explicit and place != "pypi":
        draft.note(origin, f"{place} is asked before the main index, and the first index that has a name wins")
    return name or place


def tie_to_index(draft: Draft, url: str, origin: Origin) -> str:
    """For an entry that gives its index by address."""
    place = location(draft, url, origin)
    parts = urlsplit(place)
    name = "-".join(filter(None, [parts.hostname, *parts.path.split("/")])).removesuffix("-simple")
    return add_index(draft, url, origin, name=name, explicit=True)


def add_find_links(draft: Draft, text: str, origin: Origin) -> None:
    if (place := location(draft, text, origin)) not in draft.find_links:
        draft.find_links.append(place)
