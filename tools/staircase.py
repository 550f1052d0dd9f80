"""Finds, in few trials and with no I/O, the oldest and the newest jax that each release of a package passes with.

Both bounds nearly always rise with the package's version. So two releases with the same bounds stand for all those
between them, and the neighbours of a release say where to look for its own.
"""

from __future__ import annotations

import random
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple, Protocol

from lockgen.base.bisection import Bisection
from lockgen.prove.trial import Trial

_SPOT_CHECKS = 2


class Grid(Protocol):
    """A package's releases against jax's. Each release is known by its place, from 0 for the oldest."""

    releases: int
    jaxes: int

    def contemporary(self, release: int) -> int:
        """Return the jax that was current when the release came out."""

    def solves(self, release: int, jax: int | None) -> bool:
        """Say whether a release solves with this jax or, for None, with any. It costs far less than a cell."""

    def cell(self, release: int, jax: int, *, thorough: bool = False) -> Trial:
        """Run one pair. A failure that another dependency causes is fixed first, with more effort if `thorough`."""

    def other_needs(self, release: int) -> object:
        """Return a value that is equal for two releases that need the same of their other dependencies."""


class Failed(NamedTuple):
    """A cell that failed, with its error."""

    release: int
    jax: int
    error: str


class Span(NamedTuple):
    """The jax releases that one release passes with. Beyond either end lies a failure, or nothing that solves."""

    floor: int
    cap: int
    below: Failed | None = None
    above: Failed | None = None


class Staircase:
    """Measures a grid, and keeps the span of each release that it tried."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        # By release, of those that were tried: where it passes, how it fails everywhere, or None if it never solves.
        self.found: dict[int, Span | Failed | None] = {}
        # Cells inside a span that fail.
        self.holes: list[Failed] = []

    def measure(self, chance: random.Random) -> None:
        last = self._grid.releases - 1
        for release in dict.fromkeys([last, 0]):
            self._try(release)
        self._between(0, last)
        untried = [release for release in range(last) if release not in self.found]
        for release in chance.sample(untried, min(_SPOT_CHECKS, len(untried))):
            self._spot_check(release, chance)

    def _between(self, old: int, new: int) -> None:
        # A fault can come and go between two releases that look alike, so no stretch is left very long.
        is_long = new - old > max(4, self._grid.releases // 8)
        if new - old > 1 and (is_long or self._looks(old) != self._looks(new)):
            self._try(middle := (old + new) // 2)
            self._between(middle, new)
            self._between(old, middle)

    def _looks(self, release: int) -> object:
        found = self.found[release]
        return (found.floor, found.cap, self._grid.other_needs(release)) if isinstance(found, Span) else type(found)

    def _spot_check(self, release: int, chance: random.Random) -> None:
        if release in self.found:
            return
        old = max(other for other in self.found if other < release)
        new = min(other for other in self.found if other > release)
        if isinstance(span := self.found[old], Span):
            jax = chance.randint(span.floor, span.cap)
            if failure := self._grid.cell(release, jax).failure:
                self._try(release, hinted=False)
                if isinstance(own := self.found[release], Span) and own.floor <= jax <= own.cap:
                    self.holes.append(Failed(release, jax, failure.error))
            elif self._grid.other_needs(release) != self._grid.other_needs(new):
                self._try(release)
            if release in self.found:
                self._between(release, new)
                self._between(old, release)

    def _try(self, release: int, *, hinted: bool = True) -> None:
        spans = {other: span for other, span in self.found.items() if hinted and isinstance(span, Span)}
        older = spans.get(max((other for other in spans if other < release), default=-1))
        newer = spans.get(min((other for other in spans if other > release), default=-1))
        known = [span for span in (older, newer) if span]
        start = self._passing(release, [min(span.cap for span in known)] if older else [])
        if not isinstance(start, int):
            self.found[release] = start
            return
        top = max(span.cap for span in known) if newer else self._grid.jaxes - 1
        cap, above = self._edge(release, start, range(start + 1, top + 1), near=bool(older and older.cap == start))
        if older and newer and older.floor == newer.floor <= start:
            floor, below = older.floor, None
        else:
            bottom = min(span.floor for span in known) if older else 0
            floor, below = self._edge(release, start, range(start - 1, bottom - 1, -1))
        # No jax beyond a neighbour's cap was tried, so that neighbour's failure is the evidence for this cap too.
        above = above or next((span.above for span in known if span.cap == cap), None)
        self.found[release] = Span(floor, cap, below, above)

    def _passing(self, release: int, likely: Sequence[int]) -> int | Failed | None:
        """Find a jax that a release passes with: a likely one, or one of the nearest to its own day."""
        if not self._grid.solves(release, None):
            return None
        home, failed = self._grid.contemporary(release), None
        if found := [jax for jax in likely if self._grid.cell(release, jax).passed]:
            return found[0]
        tried: list[int] = []
        for jax in sorted(range(self._grid.jaxes), key=lambda jax: (abs(jax - home), jax)):
            if len(tried) < 3 and all(abs(jax - other) > 1 for other in tried):
                trial = self._grid.cell(release, jax, thorough=not tried)
                if trial.passed:
                    return jax
                if trial.failure:
                    tried.append(jax)
                    failed = failed or Failed(release, jax, trial.failure.error)
        return failed

    def _edge(
        self, release: int, good: int, outward: Sequence[int], *, near: bool = False
    ) -> tuple[int, Failed | None]:
        """Find the farthest jax that passes, and the failure next to it. With `near`, it is likely to be `good`."""
        left, failed = list(outward), None

        def is_beyond_the_metadata(at: int) -> bool:
            # Two in a row, since metadata may rule out a single release.
            return not any(self._grid.solves(release, jax) for jax in left[at : at + 2])

        if left and not self._grid.solves(release, left[-1]):
            left = left[: bisect_left(range(len(left)), True, key=is_beyond_the_metadata)]
        bisection = Bisection(len(left))
        while bisection.open:
            # The far end often passes, so it goes first.
            at = bisection.open[-1] if not failed else bisection.open[0] if near else bisection.middle
            near = near and not failed
            trial = self._grid.cell(release, left[at])
            if trial.passed:
                good = left[at]
            elif trial.failure:
                failed = Failed(release, left[at], trial.failure.error)
            bisection.record(at, trial.is_failure)
        return good, failed

    def steps(self, bound: str) -> Iterator[tuple[int, int | None, int, Failed]]:
        """Yield each run of releases that share a "floor" or a "cap".

        A run is its first release, the first release after it, the bound, and a failure beyond that bound.
        """
        spans = [(release, span) for release, span in sorted(self.found.items()) if isinstance(span, Span)]
        runs = [list(run) for _, run in groupby(spans, key=lambda pair: getattr(pair[1], bound))]
        for run, following in zip_longest(runs, runs[1:]):
            failures = [failed for _, span in run if (failed := span.above if bound == "cap" else span.below)]
            if failures:
                yield run[0][0], following[0][0] if following else None, getattr(run[0][1], bound), failures[-1]
