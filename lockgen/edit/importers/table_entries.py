"""A PyPI dependency written as a TOML table, which pixi, uv and Poetry do in nearly the same way."""

from __future__ import annotations

import datetime
from collections.abc import Collection

from packaging.markers import Marker

from lockgen.base.toml import Value
from lockgen.edit.entry import Entry
from lockgen.edit.importers import addresses
from lockgen.edit.importers.draft import Draft
from lockgen.edit.importers.packages import read_pip

_KEYS = ("version", "extras", "git", "branch", "tag", "rev", "subdirectory", "url", "path", "editable", "develop")
_MARKER_KEYS = ("marker", "markers", "env-markers")


def table_entry(draft: Draft, name: str, value: Value, bound: str, own_keys: Collection[str] = ()) -> Entry:
    """`bound` is the version in PEP 440's terms, and `own_keys` are those that the caller reads."""
    origin = value.origin
    if isinstance(value.raw, dict):
        others_not_carried(draft, value, (*_KEYS, *_MARKER_KEYS, *own_keys))
    extras = ",".join(texts(value["extras"]))
    entry = read_pip(draft, f"{name}[{extras}] {'' if bound.strip() == '*' else bound}", origin)
    if repository := value["git"].text():
        ref = value["rev"].text() or value["tag"].text() or value["branch"].text()
        repository = repository.removeprefix("git+")
        scheme = "" if ":" in repository else "file:"
        source = read_pip(draft, f"{name} @ git+{scheme}{repository}", origin)
        source = source.changed(
            ref=ref or source.text("ref"), subdirectory=value["subdirectory"].text() or source.text("subdirectory")
        )
    elif place := value["url"].text() or value["path"].text():
        inner = value["subdirectory"].text()
        place = (
            f"{place}#subdirectory={inner}" if inner and value["url"].given else f"{place}/{inner}" if inner else place
        )
        editable = value["editable"].flag(False) or value["develop"].flag(False)
        source = read_pip(draft, f"{name} @ {place}", origin, editable=editable)
    else:
        source = Entry(name)
    marker = next(filter(None, (value[key].text() for key in _MARKER_KEYS)), None)
    return entry.changed(**source.fields, marker=marker and str(Marker(marker)))


def read_index_options(draft: Draft, options: Value, extra_key: str) -> None:
    """The keys that pixi and uv name after pip's options."""
    with draft.reading(options.origin):
        if url := options["index-url"].text():
            addresses.add_index(draft, url, options["index-url"].origin, default=True)
        for item in options[extra_key].items():
            addresses.add_index(draft, item.text() or "", item.origin)
        for item in options["find-links"].items():
            place = item["url"].text() or item["path"].text() if isinstance(item.raw, dict) else item.text()
            addresses.add_find_links(draft, place or "", item.origin)


def read_exclude_newer(draft: Draft, value: Value) -> None:
    if not value.given:
        return
    try:
        moment = datetime.datetime.fromisoformat(str(value.raw))
    except ValueError:
        draft.not_carried(value.origin, "exclude-newer", "a spec takes a date such as 2026-12-01")
        return
    # pixi and uv include the whole of a day that is given without a time, where a spec means its start.
    if len(str(value.raw)) <= len("2026-01-01"):
        moment += datetime.timedelta(days=1)
    draft.exclude_newer = moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


def others_not_carried(draft: Draft, table: Value, known: Collection[str]) -> None:
    for key, value in table.table().items():
        if key not in known:
            draft.not_carried(value.origin, ".".join(str(part) for part in value.key if isinstance(part, str)))


def texts(value: Value) -> list[str]:
    return [text for item in value.one_or_more() if (text := item.text())]
