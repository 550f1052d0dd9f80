"""uv's table in a pyproject.toml: where packages come from, and the bounds on them."""

from __future__ import annotations

from dataclasses import replace

from packaging.utils import canonicalize_name

from lockgen.base.toml import Value
from lockgen.edit.entry import Entry
from lockgen.edit.importers import addresses
from lockgen.edit.importers.conditions import ALWAYS, Condition, both, holds
from lockgen.edit.importers.draft import CONSTRAINTS, OVERRIDES, Draft, Wanted, group_name
from lockgen.edit.importers.packages import read_pip, want
from lockgen.edit.importers.table_entries import (
    others_not_carried,
    read_exclude_newer,
    read_index_options,
    table_entry,
    texts,
)
from lockgen.edit.parsing import local_location, project_name
from lockgen.spec.targets import Target

_BOUNDS = {"constraint-dependencies": CONSTRAINTS, "override-dependencies": OVERRIDES}
_KEYS = (
    *("sources", "index", "index-url", "extra-index-url", "find-links", "no-index", "exclude-newer"),
    *("dev-dependencies", "exclude-dependencies", "workspace", "package", "required-version", *_BOUNDS),
)


def read_uv(draft: Draft, uv: Value, first: int) -> None:
    """The draft's entries from `first` on are this project's, and its sources apply to them."""
    others_not_carried(draft, uv, _KEYS)
    indexes = {}
    for item in uv["index"].items():
        others_not_carried(draft, item, ("name", "url", "explicit", "default"))
        name = item["name"].text()
        with draft.reading(item.origin):
            explicit, default = item["explicit"].flag(False), item["default"].flag(False)
            indexes[name] = addresses.add_index(
                draft, item["url"].text() or "", item.origin, name=name, explicit=explicit, default=default
            )
    read_index_options(draft, uv, "extra-index-url")
    if uv["no-index"].flag(False):
        draft.default_index = None
    read_exclude_newer(draft, uv["exclude-newer"])
    draft.exclude += texts(uv["exclude-dependencies"])
    sources = {canonicalize_name(name): value for name, value in uv["sources"].table().items()}
    own, draft.wanted = draft.wanted[first:], draft.wanted[:first]
    for wanted in own:
        value = sources.get(canonicalize_name(wanted.entry.name))
        with draft.reading(value.origin if value else wanted.origin):
            for sourced in _sourced(draft, wanted, value, uv, indexes) if value else [wanted]:
                want(draft, sourced)
    for name in sorted(sources.keys() - {wanted.entry.name for wanted in own}):
        draft.not_carried(sources[name].origin, f"the source of {name}", "no dependency has that name")
    for key, table in _BOUNDS.items():
        for item in uv[key].items():
            with draft.reading(item.origin):
                want(draft, Wanted(table, read_pip(draft, item.text() or "", item.origin), item.origin))


def _sourced(draft: Draft, wanted: Wanted, sources: Value, uv: Value, indexes: dict[str | None, str]) -> list[Wanted]:
    """One entry for each source, and one for the machines that no source's marker covers."""
    found = []
    name, uncovered = wanted.entry.name, ALWAYS
    for value in sources.items() if isinstance(sources.raw, list) else [sources]:
        only_for = value["extra"].text() or value["group"].text()
        if only_for and group_name(only_for) != wanted.group:
            continue
        source = table_entry(draft, name, value, "", ("index", "workspace", "extra", "group"))
        if index := value["index"].text():
            if index not in indexes:
                raise ValueError(f'there is no [[tool.uv.index]] named "{index}"')
            source = source.changed(index=indexes[index])
        if value["workspace"].flag(False):
            source = source.changed(**_member(draft, name, uv).fields)
        marker = source.text("marker")
        left = (case for case in uncovered.cases if not holds(marker, Target.default(case[0]), case[1]))
        uncovered = Condition(frozenset(left))
        entry = wanted.entry.changed(**source.changed(marker=both(wanted.entry.text("marker"), marker)).fields)
        found.append(replace(wanted, entry=entry))
    if uncovered.cases:
        found.append(
            replace(wanted, entry=wanted.entry.changed(marker=both(wanted.entry.text("marker"), uncovered.marker)))
        )
    return found


def _member(draft: Draft, name: str, uv: Value) -> Entry:
    root = uv.document.path.parent
    patterns = [member for member in texts(uv["workspace"]["members"]) if member != "." and not member.startswith("/")]
    for folder in (folder for pattern in patterns for folder in sorted(root.glob(pattern))):
        if (folder / "pyproject.toml").is_file() and canonicalize_name(project_name(folder)) == name:
            return Entry.of(name, path=local_location(str(folder.resolve()), root, draft.folder), editable=True)
    raise ValueError(f"{name} is in none of this file's workspace members; import the workspace's root, or give a path")
