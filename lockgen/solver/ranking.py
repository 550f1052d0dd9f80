"""A distribution's candidates in order of preference, and requirements as sets of ranks."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from packaging.specifiers import Specifier
from packaging.version import Version

from lockgen.lock.model import LockedPackage
from lockgen.solver.candidates import SOME_CONDA, Candidate
from lockgen.solver.needs import Need
from lockgen.sources.releases import parse_version
from lockgen.spec.model import Source

_LOWEST = Version("0.dev0")


def ranks_in(mask: int) -> Iterator[int]:
    """The set bits of a mask, lowest (most preferred) first."""
    bits = bin(mask)[:1:-1]
    rank = bits.find("1")
    while rank >= 0:
        yield rank
        rank = bits.find("1", rank + 1)


def mask_of(ranks: Iterable[int]) -> int:
    return sum(1 << rank for rank in set(ranks))


@dataclass(frozen=True)
class Preference:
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


def in_order(candidates: list[Candidate], preference: Preference) -> list[Candidate]:
    wheels = {each.version for each in candidates if each.kind == "wheel"}
    newest_listed = max((each.version or _LOWEST for each in candidates if each.source == "pypi"), default=_LOWEST)

    def tier(candidate: Candidate) -> int:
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
        if not wheels:
            return 3 if conda else 4
        if not conda or preference.tie:
            return 3
        # A wheel's dependency comes from conda where the index has the release but no wheel for us.
        version = candidate.version or _LOWEST
        return 3 if version not in wheels and version <= newest_listed else 5

    kinds = ["wheel", "conda", "sdist"] if preference.tie == "pypi" else ["conda", "wheel", "sdist"]
    at_equal_version = sorted(
        candidates,
        key=lambda each: (
            each.conda_name in preference.doubtful,
            kinds.index(each.kind) if each.kind in kinds else len(kinds),
        ),
    )
    return sorted(sorted(at_equal_version, key=lambda each: each.version or _LOWEST, reverse=True), key=tier)


class Ranking:
    """Rank 0 is the best candidate. A set of candidates is a mask with one bit for each rank."""

    def __init__(self, candidates: list[Candidate]) -> None:
        self.candidates = candidates
        self.rank = {candidate: rank for rank, candidate in enumerate(candidates)}
        self.everything = (1 << len(candidates)) - 1
        self._masks: dict[Need, int] = {}
        self._clauses: dict[Specifier, int] = {}

    def select(self, test: Callable[[Candidate], bool]) -> int:
        return mask_of(rank for rank, candidate in enumerate(self.candidates) if test(candidate))

    def mask(self, need: Need) -> int:
        if need not in self._masks:
            mask = self.select(lambda each: each.source == need.source) if need.source else self.everything
            for clause in need.specifier:
                mask &= self._clause_mask(clause) | self._unknown
            self._masks[need] = mask
        return self._masks[need]

    @cached_property
    def _unknown(self) -> int:
        return self.select(lambda each: each.version_unknown)

    @cached_property
    def _ascending(self) -> tuple[list[Version], list[int]]:
        """The versions in order, and for each count the mask of that many lowest ones."""
        pairs = sorted((each.version, rank) for rank, each in enumerate(self.candidates) if each.version)
        return [version for version, _ in pairs], list(accumulate((1 << rank for _, rank in pairs), initial=0))

    def _clause_mask(self, clause: Specifier) -> int:
        if clause not in self._clauses:
            versions, lowest = self._ascending
            # An inequality splits sorted versions in two, so bisection finds the edge in a long history.
            if clause.operator in (">", ">="):
                edge = bisect_left(versions, True, key=lambda each: clause.contains(each, prereleases=True))
                mask = lowest[-1] ^ lowest[edge]
            elif clause.operator in ("<", "<="):
                mask = lowest[bisect_left(versions, True, key=lambda each: not clause.contains(each, prereleases=True))]
            else:
                mask = self.select(lambda each: bool(each.version and clause.contains(each.version, prereleases=True)))
            self._clauses[clause] = mask
        return self._clauses[clause]
