"""Represents sets of a distribution's candidates as bit masks, and finds the set that a requirement allows."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from packaging.specifiers import Specifier
from packaging.version import Version

from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.needs import Need, Refusal

_LOWEST_VERSION = Version("0.dev0")
# Many callers stop after the first bits, and picking those off costs less than converting a long mask to text.
_FEW_BITS = 16


def ranks_in(mask: int) -> Iterator[int]:
    """Yield the positions of a mask's set bits, beginning with the lowest, which is the most preferred."""
    for _ in range(_FEW_BITS):
        if not mask:
            return
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1
    bits = bin(mask)[:1:-1]
    rank = bits.find("1")
    while rank >= 0:
        yield rank
        rank = bits.find("1", rank + 1)


def mask_of(ranks: Iterable[int]) -> int:
    """Return the mask in which the bits at these positions are set."""
    mask = 0
    for rank in ranks:
        mask |= 1 << rank
    return mask


def version_of(candidate: Candidate) -> Version:
    """Return a key that sorts candidates by version. A candidate with no version sorts lowest."""
    return candidate.version or _LOWEST_VERSION


class Ranking:
    """Lists a distribution's candidates in order of preference. A mask has one bit for each rank, and 0 is the best."""

    def __init__(self, candidates: list[Candidate], ascending: list[Candidate]) -> None:
        """`ascending` lists again the candidates that have a version, from the lowest version to the highest."""
        self.candidates = candidates
        self.rank = dict(zip(candidates, range(len(candidates)), strict=True))
        self.everything = (1 << len(candidates)) - 1
        self._ascending = ascending
        self._need_masks: dict[Need, int] = {}
        self._clause_masks: dict[Specifier, int] = {}

    @cached_property
    def refusals(self) -> dict[int, Refusal]:
        """Return, by rank, the refusals that are known without reading any metadata."""
        return {rank: candidate.refusal for rank, candidate in enumerate(self.candidates) if candidate.refusal}

    @cached_property
    def refused(self) -> int:
        """Return the mask of the candidates in `refusals`."""
        return mask_of(self.refusals)

    @cached_property
    def not_from_index(self) -> int:
        """Return the mask of the candidates from conda and from recipes."""
        return self.select(lambda candidate: candidate.source != "pypi")

    @cached_property
    def ordinary_wheels(self) -> int:
        """Return the mask of the wheels that are neither yanked nor pre-releases."""
        return self.select(
            lambda candidate: candidate.kind == "wheel" and not (candidate.is_yanked or candidate.is_prerelease)
        )

    def select(self, test: Callable[[Candidate], bool]) -> int:
        """Return the mask of the candidates that pass a test."""
        return mask_of([rank for rank, candidate in enumerate(self.candidates) if test(candidate)])

    def candidates_in(self, mask: int) -> Iterator[Candidate]:
        """Yield the candidates of a mask, the most preferred first."""
        return map(self.candidates.__getitem__, ranks_in(mask))

    def above(self, version: Version) -> int:
        """Return the mask of the candidates with a higher version."""
        return self._run(self._first(lambda other: other > version), len(self._ascending))

    def at(self, version: Version) -> int:
        """Return the mask of the candidates with exactly this version."""
        return self._run(self._first(lambda other: other >= version), self._first(lambda other: other > version))

    def mask(self, need: Need) -> int:
        """Return the mask of the candidates whose version and source a need accepts."""
        mask = self._need_masks.get(need)
        if mask is None:
            mask = self.select(lambda candidate: candidate.source == need.source) if need.source else self.everything
            for clause in need.specifier:
                if clause not in self._clause_masks:
                    self._clause_masks[clause] = self._clause_mask(clause) | self._unknown_versions
                mask &= self._clause_masks[clause]
            self._need_masks[need] = mask
        return mask

    @cached_property
    def _unknown_versions(self) -> int:
        return self.select(lambda candidate: candidate.version_unknown)

    @cached_property
    def _prefix_masks(self) -> list[int]:
        """Item N is the mask of the N lowest versions."""
        return list(accumulate([1 << self.rank[candidate] for candidate in self._ascending], initial=0))

    def _run(self, start: int, end: int) -> int:
        """Return the mask of a slice of the ascending versions."""
        return self._prefix_masks[end] ^ self._prefix_masks[start]

    def _first(self, test: Callable[[Version], bool], start: int = 0) -> int:
        """Return the index in the ascending versions at which a test begins to hold."""
        return bisect_left(self._ascending, True, start, key=lambda candidate: test(version_of(candidate)))

    def _clause_mask(self, clause: Specifier) -> int:
        """What a clause accepts, or for `!=` refuses, is one run of the sorted versions, so bisection finds its ends.

        `packaging.ranges` does not expose a range's ends, and asking it about every version would be slower.
        """
        operator, end = clause.operator, len(self._ascending)

        def accepts(version: Version) -> bool:
            return clause.contains(version, prereleases=True)

        if operator == "===":
            return self.select(lambda candidate: bool(candidate.version and accepts(candidate.version)))
        if operator in (">", ">="):
            return self._run(self._first(accepts), end)
        start = 0
        if operator not in ("<", "<="):
            floor = Version(clause.version.replace("*", "dev0"))
            start = self._first(lambda version: version >= floor)
        if operator == "!=":
            return self._run(0, start) | self._run(self._first(accepts, start), end)
        return self._run(start, self._first(lambda version: not accepts(version), start))
