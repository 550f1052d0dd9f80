"""Changes between two locks as a table, as Markdown and as JSON."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import get_args

from lockgen.cli import output
from lockgen.lock.diff import Change, Kind, Pin, SettingChange

_HEADER = ("package", "change", "old", "new", "targets")
_WARNINGS = {"downgrade": "downgraded", "source": "changed source", "hash": "same file name, other hash"}
_SHORT_HASH = 12


def show_changes(changes: Sequence[Change]) -> None:
    """One row for a change that is alike on several targets. Prints nothing if there are none."""
    if changes:
        rows = ([f"{'!' if flagged else ' '} {name}", *rest] for flagged, (name, *rest) in _rows(changes))
        output.show_table([f"  {_HEADER[0]}", *_HEADER[1:]], rows)


def show_markdown(changes: Sequence[Change]) -> None:
    output.show(f"**Lock changes:** {tally(changes)}")
    if not changes:
        return
    output.show()
    output.show(f"| {' | '.join(map(str.capitalize, _HEADER))} |")
    output.show("|---" * len(_HEADER) + "|")
    for flagged, (name, what, *rest) in _rows(changes):
        cells = [_code(name), f":warning: **{what}**" if flagged else what, *map(_code, rest)]
        output.show(f"| {' | '.join(cells)} |")


def show_settings(changes: Sequence[SettingChange], *, markdown: bool) -> None:
    alike: dict[tuple[str, ...], list[str]] = {}
    for change in changes:
        what = change.kind.removesuffix("s").replace("_", " ")
        old, new = ("-" if value is None else value or '""' for value in (change.old, change.new))
        alike.setdefault((change.name, what, old, new), []).append(change.target)
    header, rows = ("name", "kind", *_HEADER[2:]), [[*cells, ", ".join(targets)] for cells, targets in alike.items()]
    if rows:
        output.show()
    if rows and markdown:
        for cells in (map(str.capitalize, header), ["---"] * len(header), *(map(_code, row) for row in rows)):
            output.show(f"| {' | '.join(cells)} |")
    elif rows:
        output.show_table(header, rows)


def as_json(changes: Sequence[Change]) -> list[dict[str, object]]:
    return [{**asdict(change), "flags": list(change.flags)} for change in changes]


def tally(changes: Sequence[Change]) -> str:
    """Such as "2 added, 1 upgraded". A package counts once, on however many targets it changed."""
    counts = Counter(kind for kind, _ in {(change.kind, change.name) for change in changes})
    return ", ".join(f"{counts[kind]} {kind}" for kind in get_args(Kind) if counts[kind]) or "none"


def _rows(changes: Sequence[Change]) -> list[tuple[bool, list[str]]]:
    """Each row with whether it is flagged; the flagged ones come first."""
    alike: dict[tuple[bool, tuple[str, ...]], list[str]] = {}
    for change in changes:
        what = ", ".join(dict.fromkeys([change.kind, *(_WARNINGS[flag] for flag in change.flags)]))
        cells = (change.name, what, _described(change.old, change.new), _described(change.new, change.old))
        alike.setdefault((bool(change.flags), cells), []).append(change.target)
    rows = [(flagged, [*cells, ", ".join(targets)]) for (flagged, cells), targets in alike.items()]
    return sorted(rows, key=lambda row: (not row[0], row[1]))


def _described(pin: Pin | None, other: Pin | None) -> str:
    """The version and the source, then whatever else it takes to tell this pin from the other."""
    if pin is None:
        return "-"
    words = [pin.version, pin.source]
    if other and pin.source == other.source:
        if pin.origin != other.origin:
            words.append(f"from {pin.origin}")
        elif pin.source == "git":
            words.append(pin.build[:_SHORT_HASH])
        elif pin.version == other.version and pin.build != other.build:
            words.append(pin.build)
        elif pin.version == other.version and pin.sha256 and pin.sha256 != other.sha256:
            words.append(f"sha256:{pin.sha256[:_SHORT_HASH]}")
    if pin.groups != (other.groups if other else ("main",)):
        words.append(f"[{', '.join(pin.groups)}]")
    return " ".join(words)


def _code(text: str) -> str:
    """A code span, in which a lock's text can be neither a link, a mention nor the end of a cell."""
    text = text.replace("\\", "\\\\").replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"`{text}`" if len(fence) == 1 else f"{fence} {text} {fence}"
