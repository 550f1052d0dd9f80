"""Decides the order in which a distribution's candidates are preferred."""

from __future__ import annotations

import math
from bisect import insort
from collections.abc import Callable
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from packaging.version import Version

from lockgen.lock.model import LockedPackage
from lockgen.solver.engine.candidates import SOME_CONDA, Candidate
from lockgen.solver.engine.nearness import Aim
from lockgen.solver.engine.needs import Reason, Refusal
from lockgen.solver.engine.ranking import Ranking, version_of
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Source

# Given an aim, candidates and whether they are to be compiled, this returns their versions with the best first.
VersionOrder = Callable[[Aim, list[Candidate], bool], list[Version]]
_RECENT_RELEASES = 20


class _Tier(IntEnum):
    """Candidates are sorted by tier, and within a tier the newest version comes first, or the nearest to their day."""

    PINNED_WHEEL = auto()
    # Where conda's own packages need the distribution, conda's version of it comes first, and then conda's others.
    CONDAS_CHOICE = auto()
    CONDAS_OTHERS = auto()
    PINNED = auto()
    CONDA_FIRST = auto()
    # This is a pinned wheel, after a change of `prefer` has released its source.
    FORMER_PIN = auto()
    BINARY = auto()
    SOURCE_ONLY = auto()
    AVOIDED_ENTRY = auto()
    CONDA_BEHIND_WHEELS = auto()
    UNSEARCHED_CONDA = auto()
    AVOIDED = auto()
    RECIPE = auto()
    # These are yanked files, pre-releases that nothing asked for, and releases whose authors rule this Python out.
    LAST_RESORT = auto()


class Preference(NamedTuple):
    """Holds all that bears on the order of one distribution's candidates."""

    # For an entry of `[dependencies]`, this source wins at equal version. For anything else, wheels come first.
    tie_breaker: Source | None = None
    pinned: LockedPackage | None = None
    # This is the name and version of the package that conda would choose by itself, if it would choose one.
    condas_choice: tuple[str, str] | None = None
    wants_prereleases: bool = False
    # These conda packages have a name like the distribution's, but no build that was read held it.
    namesakes: frozenset[str] = frozenset()
    # These are noarch conda packages of releases whose authors rule this Python out.
    unsupported: frozenset[Candidate] = frozenset()
    conda_first: bool = False
    # The pin says nothing about the source, because `prefer` has changed.
    source_released: bool = False
    # A rule avoids these wheels. An entry of `[pypi-dependencies]` still takes them before conda's package.
    avoided: frozenset[Candidate] = frozenset()
    index_first: bool = False
    aim: Aim | None = None


def is_pinned(candidate: Candidate, pinned: LockedPackage | None) -> bool:
    """Say whether a candidate has the version and the source of the package in the earlier lock."""
    if pinned is None:
        return False
    if pinned.kind == "recipe":
        return candidate.kind == "recipe" and candidate.version == parse_version(pinned.version)
    if pinned.manager == "conda":
        return (candidate.conda_name, candidate.conda_version) == (pinned.name, pinned.version)
    # A pin that was taken from a list of versions has no file, and conda's package of that version will do too.
    kinds = ("wheel", "sdist", "tree") if pinned.url else ("wheel", "sdist", "tree", "conda")
    return candidate.kind in kinds and candidate.version == parse_version(pinned.version)


class IndexCandidates:
    """Holds the candidates that the indexes offer for one distribution, newest first. Similar targets share it."""

    def __init__(self, candidates: list[Candidate]) -> None:
        self.candidates = candidates
        self._has_wheels = any(candidate.kind == "wheel" for candidate in candidates)
        self._rankings: dict[tuple[bool, ...], Ranking] = {}

    @cached_property
    def _by_version(self) -> dict[Version | None, Candidate]:
        return {candidate.version: candidate for candidate in self.candidates}

    def at(self, version: Version | None) -> Candidate | None:
        """Return the candidate of this version, if the indexes list the version."""
        return self._by_version.get(version)

    def wheel_at(self, version: Version | None) -> Candidate | None:
        """Return the candidate of this version, if it is a wheel that the target can install."""
        found = self.at(version)
        return found if found and found.kind == "wheel" else None

    def python_refusal(self, version: Version | None) -> Refusal | None:
        """Return the refusal of this version, if the cause is its Requires-Python."""
        found = self.at(version)
        return found.refusal if found and found.refusal and found.refusal.reason is Reason.REQUIRES_PYTHON else None

    def ranking(self, others: list[Candidate], preference: Preference, order: VersionOrder) -> Ranking:
        """Rank these candidates together with the `others`, which come from conda and from recipes."""
        if preference.pinned or preference.avoided or preference.aim or others not in ([], [SOME_CONDA]):
            return self._rank(others, preference, order)
        # Most distributions have only the index's candidates, and then several targets can share one ranking.
        key = (bool(others), preference.wants_prereleases, preference.conda_first)
        if key not in self._rankings:
            self._rankings[key] = self._rank(others, preference, order)
        return self._rankings[key]

    def _rank(self, others: list[Candidate], preference: Preference, order: VersionOrder) -> Ranking:
        tiers: dict[_Tier, list[Candidate]] = {tier: [] for tier in _Tier}
        ordinary = tiers[_Tier.BINARY if self._has_wheels else _Tier.SOURCE_ONLY]
        pinned = self.at(parse_version(preference.pinned.version)) if preference.pinned else None
        for candidate in self.candidates:
            if candidate.is_yanked or candidate.is_prerelease or candidate is pinned or candidate in preference.avoided:
                tiers[self._tier(candidate, preference)].append(candidate)
            else:
                ordinary.append(candidate)
        unsorted = set()
        for candidate in others:
            tier = self._tier(candidate, preference)
            tiers[tier].append(candidate)
            unsorted.add(tier)
        kinds = ["wheel", "conda", "sdist"] if preference.tie_breaker == "pypi" else ["conda", "wheel", "sdist"]

        def order_at_equal_version(candidate: Candidate) -> tuple[bool, int]:
            place = kinds.index(candidate.kind) if candidate.kind in kinds else len(kinds)
            return candidate.conda_name in preference.namesakes, place

        for tier in unsorted:
            tiers[tier].sort(key=order_at_equal_version)
            tiers[tier].sort(key=version_of, reverse=True)
        if preference.aim:
            self._sort_by_aim(tiers, preference.aim, order)
        ascending = self.candidates[::-1]
        for candidate in others:
            if candidate.version:
                insort(ascending, candidate, key=version_of)
        return Ranking([candidate for tier in tiers.values() for candidate in tier], ascending)

    def _sort_by_aim(self, tiers: dict[_Tier, list[Candidate]], aim: Aim, order: VersionOrder) -> None:
        everything = [candidate for tier in tiers.values() for candidate in tier]
        is_compiled = any(candidate.is_compiled_wheel for candidate in self.candidates[:_RECENT_RELEASES])
        for to_build in (False, True) if tiers[_Tier.RECIPE] else (False,):
            places = {version: at for at, version in enumerate(order(aim, everything, to_build))}
            for tier, candidates in tiers.items():
                if (tier is _Tier.RECIPE) == to_build:
                    # Where a project has compiled wheels, a release with only an sdist is likely to need a compiler.
                    candidates.sort(
                        key=lambda each: (is_compiled and each.kind == "sdist", places.get(version_of(each), math.inf))
                    )

    def _tier(self, candidate: Candidate, preference: Preference) -> _Tier:
        is_conda = candidate.kind == "conda"
        if is_conda and preference.condas_choice:
            is_chosen = (candidate.conda_name, candidate.conda_version) == preference.condas_choice
            if preference.aim:
                is_chosen = is_pinned(candidate, preference.pinned)
            return _Tier.CONDAS_CHOICE if is_chosen else _Tier.CONDAS_OTHERS
        if is_pinned(candidate, preference.pinned) and not preference.source_released:
            return _Tier.PINNED_WHEEL if candidate.source == "pypi" else _Tier.PINNED
        if candidate in preference.unsupported:
            return _Tier.LAST_RESORT
        if candidate.is_yanked or (candidate.is_prerelease and not preference.wants_prereleases):
            return _Tier.LAST_RESORT
        if candidate.kind == "recipe":
            return _Tier.RECIPE
        if candidate.source == "conda" and preference.conda_first and candidate.conda_name not in preference.namesakes:
            return _Tier.CONDA_FIRST
        if is_pinned(candidate, preference.pinned) and not is_conda:
            return _Tier.FORMER_PIN
        if candidate in preference.avoided:
            return _Tier.AVOIDED_ENTRY if preference.index_first else _Tier.AVOIDED
        if candidate is SOME_CONDA:
            return _Tier.UNSEARCHED_CONDA
        if not self._has_wheels:
            return _Tier.BINARY if is_conda else _Tier.SOURCE_ONLY
        if not is_conda or preference.tie_breaker:
            return _Tier.BINARY
        # A wheel's dependency comes from conda only where the index has that release but no wheel for the target.
        is_listed = version_of(candidate) <= version_of(self.candidates[0])
        return _Tier.BINARY if is_listed and not self.wheel_at(candidate.version) else _Tier.CONDA_BEHIND_WHEELS
