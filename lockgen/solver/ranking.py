"""A distribution's candidates in order of preference, and requirements as sets of ranks."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from packaging.specifiers import Specifier
from packaging.version import Version

from lockgen.lock.model import LockedPackage
from lockgen.solver.candidates import SOME_CONDA, Candidate
from lockgen.solver.needs import Need, Refusal
from lockgen.sources.releases import parse_version
from lockgen.spec.model import Source

_LOWEST = Version("0.dev0")
# Up to this many, picking the bits off costs less than spelling out a long mask.
_FEW_BITS = 16


def ranks_in(mask: int) -> Iterator[int]:
    """The set bits of a mask, lowest (most preferred) first."""
    if mask.bit_count() <= _FEW_BITS:
        while mask:
            yield (mask & -mask).bit_length() - 1
            mask &= mask - 1
        return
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


class Preference(NamedTuple):
    """What bears on the order of one distribution's candidates."""

    # For a `[dependencies]` entry, the source that wins at equal version. Otherwise wheels come first.
    tie: Source | None = None
    pinned: LockedPackage | None = None
    # The conda package and version that conda would choose by itself, if it would choose one.
    supplied: tuple[str, str] | None = None
    prereleases: bool = False
    doubtful: frozenset[str] = frozenset()


def is_pinned(candidate: Candidate, pinned: LockedPackage | None) -> bool:
    if pinned is None:
        return False
    if pinned.kind == "recipe":
        return candidate.kind == "recipe" and candidate.version == parse_version(pinned.version)
    if pinned.manager == "conda":
        return (candidate.conda_name, candidate.conda_version) == (pinned.name, pinned.version)
    return candidate.kind in ("wheel", "sdist", "tree") and candidate.version == parse_version(pinned.version)


class Listed:
    """What the indexes have of one distribution for a target, newest first. Targets that are alike share it."""

    def __init__(self, candidates: list[Candidate]) -> None:
        self.candidates = candidates
        self._has_wheels = any(each.kind == "wheel" for each in candidates)
        self._rankings: dict[tuple[bool, bool], Ranking] = {}

    def at(self, version: Version | None) -> Candidate | None:
        wanted = version or _LOWEST
        at = bisect_left(self.candidates, True, key=lambda each: _version_of(each) <= wanted)
        return next((each for each in self.candidates[at : at + 1] if each.version == version), None)

    def wheel_at(self, version: Version | None) -> Candidate | None:
        found = self.at(version)
        return found if found and found.kind == "wheel" else None

    def ranking(self, others: list[Candidate], preference: Preference) -> Ranking:
        """With the `others`, from conda and from recipes."""
        if preference.pinned or others not in ([], [SOME_CONDA]):
            return self._ranked(others, preference)
        key = (bool(others), preference.prereleases)
        if key not in self._rankings:
            self._rankings[key] = self._ranked(others, preference)
        return self._rankings[key]

    def _ranked(self, others: list[Candidate], preference: Preference) -> Ranking:
        tiers: list[list[Candidate]] = [[] for _ in range(9)]
        ordinary = tiers[3 if self._has_wheels else 4]
        pinned = self.at(parse_version(preference.pinned.version)) if preference.pinned else None
        for each in self.candidates:
            is_special = each.is_yanked or each.is_prerelease or each is pinned
            (tiers[self._tier(each, preference)] if is_special else ordinary).append(each)
        joined = set()
        for each in others:
            joined.add(tier := self._tier(each, preference))
            tiers[tier].append(each)
        kinds = ["wheel", "conda", "sdist"] if preference.tie == "pypi" else ["conda", "wheel", "sdist"]

        def at_equal_version(each: Candidate) -> tuple[bool, int]:
            return each.conda_name in preference.doubtful, kinds.index(each.kind) if each.kind in kinds else len(kinds)

        for tier in joined:
            tiers[tier] = sorted(sorted(tiers[tier], key=at_equal_version), key=_version_of, reverse=True)
        ascending = self.candidates[::-1]
        for each in others:
            if each.version:
                insort(ascending, each, key=_version_of)
        return Ranking([each for tier in tiers for each in tier], ascending)

    def _tier(self, candidate: Candidate, preference: Preference) -> int:
        conda = candidate.kind == "conda"
        if conda and preference.supplied:
            return 0 if (candidate.conda_name, candidate.conda_version) == preference.supplied else 1
        if is_pinned(candidate, preference.pinned):
            return 2
        if candidate.is_yanked or (candidate.is_prerelease and not preference.prereleases):
            return 8
        if candidate.kind == "recipe":
            return 7
        if candidate is SOME_CONDA:
            return 6
        if not self._has_wheels:
            return 3 if conda else 4
        if not conda or preference.tie:
            return 3
        # A wheel's dependency comes from conda where the index has the release but no wheel for us.
        is_listed = _version_of(candidate) <= _version_of(self.candidates[0])
        return 3 if is_listed and not self.wheel_at(candidate.version) else 5


def _version_of(candidate: Candidate) -> Version:
    return candidate.version or _LOWEST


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
        return {rank: each.refusal for rank, each in enumerate(self.candidates) if each.refusal}

    @cached_property
    def refused(self) -> int:
        return mask_of(self.refusals)

    @cached_property
    def unlisted(self) -> int:
        """The candidates that are not from an index."""
        return mask_of([rank for rank, each in enumerate(self.candidates) if each.source != "pypi"])

    def select(self, test: Callable[[Candidate], bool]) -> int:
        return mask_of([rank for rank, candidate in enumerate(self.candidates) if test(candidate)])

    def above(self, version: Version) -> int:
        return self._lowest[-1] ^ self._lowest[self._first(lambda each: each > version)]

    def at(self, version: Version) -> int:
        return self._lowest[-1] ^ self._lowest[self._first(lambda each: each >= version)] ^ self.above(version)

    def mask(self, need: Need) -> int:
        mask = self._masks.get(need)
        if mask is None:
            mask = self.select(lambda each: each.source == need.source) if need.source else self.everything
            for clause in need.specifier:
                if clause not in self._clauses:
                    self._clauses[clause] = self._clause_mask(clause) | self._unknown
                mask &= self._clauses[clause]
            self._masks[need] = mask
        return mask

    @cached_property
    def _unknown(self) -> int:
        return mask_of([rank for rank, each in enumerate(self.candidates) if each.version_unknown])

    @cached_property
    def _lowest(self) -> list[int]:
        """For each count, the mask of that many lowest versions."""
        return list(accumulate([1 << self.rank[each] for each in self._ascending], initial=0))

    def _first(self, test: Callable[[Version], bool], start: int = 0) -> int:
        """Where in the ascending versions a test begins to hold."""
        return bisect_left(self._ascending, True, start, key=lambda each: test(_version_of(each)))

    def _clause_mask(self, clause: Specifier) -> int:
        """What a clause accepts, or for `!=` refuses, is one run of the sorted versions. Bisection finds its ends."""
        operator, lowest = clause.operator, self._lowest

        def accepts(version: Version) -> bool:
            return clause.contains(version, prereleases=True)

        if operator == "===":
            return self.select(lambda each: bool(each.version and accepts(each.version)))
        if operator in (">", ">="):
            return lowest[-1] ^ lowest[self._first(accepts)]
        start = 0
        if operator not in ("<", "<="):
            floor = Version(clause.version.replace("*", "dev0"))
            start = self._first(lambda each: each >= floor)
        if operator == "!=":
            return lowest[-1] ^ lowest[self._first(accepts, start)] ^ lowest[start]
        return lowest[self._first(lambda each: not accepts(each), start)] ^ lowest[start]
