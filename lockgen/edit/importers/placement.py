"""Deciding the table of each entry. A table holds a name once, so duplicates are merged or split by target."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from packaging.specifiers import SpecifierSet

from lockgen.base.wording import listed
from lockgen.edit.entry import Table
from lockgen.edit.importers.conditions import MINORS, holds
from lockgen.edit.importers.draft import CONSTRAINTS, OVERRIDES, Draft, Wanted
from lockgen.spec.model import MAIN_GROUP
from lockgen.spec.targets import Target

Placed = dict[Table, list[Wanted]]


def allowed_minors(python: SpecifierSet) -> list[int]:
    return [minor for minor in MINORS if any(python.contains(f"3.{minor}.{patch}") for patch in range(40))]


class Placement:
    def __init__(self, draft: Draft, targets: Sequence[Target]) -> None:
        self._draft, self._targets = draft, targets
        self._namesakes: dict[tuple[str, str, str], list[Wanted]] = {}
        for wanted in draft.wanted:
            group = MAIN_GROUP if wanted.table in (CONSTRAINTS, OVERRIDES) else wanted.group
            self._namesakes.setdefault((wanted.table, group, wanted.entry.name), []).append(wanted)

    def narrowed(self, python: SpecifierSet, in_use: str | None) -> SpecifierSet:
        """Where Pythons get different bounds on one package, the range in use, or else the newest."""
        split = [wanted for found in self._namesakes.values() if _needs_deciding(found) for wanted in found]

        def answers(minor: int) -> list[bool]:
            return [holds(wanted.entry.text("marker"), target, minor) for wanted in split for target in self._targets]

        runs = [list(run) for _, run in groupby(allowed_minors(python), answers)]
        if len(runs) < 2:
            return python
        run = next((run for run in runs if in_use in [f"3.{minor}" for minor in run]), runs[-1])
        lower = [f">=3.{run[0]}"] if run is not runs[0] else []
        upper = [f"<3.{run[-1] + 1}"] if run is not runs[-1] else []
        kept = [
            str(bound)
            for bound in python
            if not (lower and ">" in bound.operator) and not (upper and "<" in bound.operator)
        ]
        varying = (
            wanted
            for wanted in split
            if any(
                len({holds(wanted.entry.text("marker"), target, run[0]) for run in runs}) > 1
                for target in self._targets
            )
        )
        names = listed(dict.fromkeys(wanted.entry.name for wanted in varying))
        range_ = ",".join([*lower, *upper])
        self._draft.warn(
            None, f"python is narrowed to {range_}, since the bounds on {names} depend on it; --python picks another"
        )
        return SpecifierSet(",".join([*kept, *lower, *upper]))

    def tables(self, minor: int) -> Placed:
        """`minor` is any Python of the narrowed range."""
        placed: Placed = {}
        for (kind, group, _), found in self._namesakes.items():
            table = Table(kind, None if group == MAIN_GROUP else group)
            chosen = self._bound(found, minor) if kind in (CONSTRAINTS, OVERRIDES) else self._entry(found, minor)
            for target, wanted in chosen.items():
                placed.setdefault(replace(table, target=target), []).append(wanted)
        return placed

    def _entry(self, found: list[Wanted], minor: int) -> dict[str | None, Wanted]:
        decide = _needs_deciding(found)

        def applies(wanted: Wanted, target: Target) -> bool:
            return target.platform in wanted.platforms and (
                not decide or holds(wanted.entry.text("marker"), target, minor)
            )

        for wanted in found:
            if not any(applies(wanted, target) for target in self._targets):
                self._draft.not_carried(
                    wanted.origin, wanted.entry.name, "it is for a platform or a Python that the spec lacks"
                )
        chosen: dict[str | None, Wanted] = {}
        for target in self._targets:
            own = [wanted for wanted in found if applies(wanted, target)]
            if own:
                chosen[target.name] = self._merged(map(_unmarked, own) if decide else own)
        first = next(iter(chosen.values()), None)
        if first and [wanted.entry for wanted in chosen.values()] == [first.entry] * len(self._targets):
            return {None: first}
        return chosen

    def _bound(self, found: list[Wanted], minor: int) -> dict[str | None, Wanted]:
        """Constraints and overrides are a version each, for all targets."""
        kept = []
        for wanted in found:
            what = f"this line of {wanted.entry.name}"
            if not all(holds(wanted.entry.text("marker"), target, minor) for target in self._targets):
                self._draft.not_carried(
                    wanted.origin, what, f"[{wanted.table}] apply to every target, and its marker does not"
                )
            elif wanted.entry.is_direct or not wanted.entry.text("version"):
                self._draft.not_carried(wanted.origin, what, f"[{wanted.table}] hold version bounds only")
            else:
                kept.append(replace(wanted, entry=_unmarked(wanted).entry.changed(extras=None)))
        return {None: self._merged(kept)} if kept else {}

    def _merged(self, found: Iterable[Wanted]) -> Wanted:
        first, *others = found
        entry = first.entry
        for other in others:
            for key in (entry.fields.keys() & other.entry.fields.keys()) - {"version", "extras"}:
                if entry.fields[key] != other.entry.fields[key]:
                    message = f"{entry.name} has another {key} at {first.origin}"
                    self._draft.fail(other.origin, message, "keep one of the two")
            if other.entry != entry:
                self._draft.note(other.origin, f"{entry.name} is also at {first.origin}; both apply")
            bounds = list(dict.fromkeys(filter(None, (entry.text("version"), other.entry.text("version")))))
            version = ",".join(f"({bound})" if "|" in bound and bounds[1:] else bound for bound in bounds)
            extras = tuple(sorted({*entry.extras, *other.entry.extras}))
            entry = entry.changed(**{**other.entry.fields, "version": version, "extras": extras})
        return replace(first, entry=entry)


def _needs_deciding(found: Sequence[Wanted]) -> bool:
    """Their markers cannot be written down, so they are evaluated now."""
    markers = {wanted.entry.text("marker") for wanted in found}
    return len(markers) > 1 or (found[0].table in (CONSTRAINTS, OVERRIDES) and markers != {None})


def _unmarked(wanted: Wanted) -> Wanted:
    return replace(wanted, entry=wanted.entry.changed(marker=None))
