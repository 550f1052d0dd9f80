"""Sets of a distribution's candidates as bit masks, and the set that a requirement allows."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from packaging.specifiers import Specifier
from packaging.version import Version

from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.needs import Need, Refusal

LOWEST = Version("0.dev0")
# Many callers stop after the first bits, and picking those off costs less than spelling out a long mask.
_FEW_BITS = 16


def ranks_in(mask: int) -> Iterator[int]:
    """The set bits of a mask, lowest (most preferred) first."""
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
    mask = 0
    for rank in ranks:
        mask |= 1 << rank
    return mask


def version_of(candidate: Candidate) -> Version:
    return candidate.version or LOWEST


class Ranking:
    """Rank 0 is the best candidate. A set of candidates is a mask with one bit for each rank."""

    def __init__(self, candidates: list[Candidate], ascending: list[Candidate]) -> None:
        """`ascending` are those of the candidates that have a version, in its order."""
        self.candidates = candidates
        self.rank = dict(zip(candidates, range(len(candidates)), strict=True))
        self.everything = (1 << len(candidates)) - 1
        self._ascending = ascending
        self._masks: dict[Need, int] = {}
        self._clauses: dict[Specifier, int] = {}

    @cached_property
    def refusals(self) -> dict[int, Refusal]:
        """Those that no metadata can lift."""
        return {rank: candidate.refusal for rank, candidate in enumerate(self.candidates) if candidate.refusal}

    @cached_property
    def refused(self) -> int:
        return mask_of(self.refusals)

    @cached_property
    def unlisted(self) -> int:
        """The candidates that are not from an index."""
        return self.select(lambda candidate: candidate.source != "pypi")

    @cached_property
    def ordinary_wheels(self) -> int:
        return self.select(
            lambda candidate: candidate.kind == "wheel" and not (candidate.is_yanked or candidate.is_prerelease)
        )

    def select(self, test: Callable[[Candidate], bool]) -> int:
        return mask_of([rank for rank, candidate in enumerate(self.candidates) if test(candidate)])

    def above(self, version: Version) -> int:
        return self._lowest[-1] ^ self._lowest[self._first(lambda other: other > version)]

    def at(self, version: Version) -> int:
        return self._lowest[-1] ^ self._lowest[self._first(lambda other: other >= version)] ^ self.above(version)

    def mask(self, need: Need) -> int:
        mask = self._masks.get(need)
        if mask is None:
            mask = self.select(lambda candidate: candidate.source == need.source) if need.source else self.everything
            for clause in need.specifier:
                if clause not in self._clauses:
                    self._clauses[clause] = self._clause_mask(clause) | self._unknown
                mask &= self._clauses[clause]
            self._masks[need] = mask
        return mask

    @cached_property
    def _unknown(self) -> int:
        return self.select(lambda candidate: candidate.version_unknown)

    @cached_property
    def _lowest(self) -> list[int]:
        """For each count, the mask of that many lowest versions."""
        return list(accumulate([1 << self.rank[candidate] for candidate in self._ascending], initial=0))

    def _first(self, test: Callable[[Version], bool], start: int = 0) -> int:
        """Where in the ascending versions a test begins to hold."""
        return bisect_left(self._ascending, True, start, key=lambda candidate: test(version_of(candidate)))

    def _clause_mask(self, clause: Specifier) -> int:
        """What a clause accepts, or for `!=` refuses, is one run of the sorted versions. Bisection finds its ends."""
        operator, lowest = clause.operator, self._lowest

        def accepts(version: Version) -> bool:
            return clause.contains(version, prereleases=True)

        if operator == "===":
            return self.select(lambda candidate: bool(candidate.version and accepts(candidate.version)))
        if operator in (">", ">="):
            return lowest[-1] ^ lowest[self._first(accepts)]
        start = 0
        if operator not in ("<", "<="):
            floor = Version(clause.version.replace("*", "dev0"))
            start = self._first(lambda version: version >= floor)
        if operator == "!=":
            return lowest[-1] ^ lowest[self._first(accepts, start)] ^ lowest[start]
        return lowest[self._first(lambda version: not accepts(version), start)] ^ lowest[start]
