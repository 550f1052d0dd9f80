"""The order in which a distribution's candidates are preferred."""

from __future__ import annotations

from bisect import insort
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from packaging.version import Version

from lockgen.lock.model import LockedPackage
from lockgen.solver.engine.candidates import SOME_CONDA, Candidate
from lockgen.solver.engine.needs import Reason, Refusal
from lockgen.solver.engine.ranking import Ranking, version_of
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Source


class _Tier(IntEnum):
    """Within a tier the newest version comes first."""

    PINNED_WHEEL = auto()
    CONDAS_CHOICE = auto()
    CONDAS_OTHERS = auto()
    PINNED = auto()
    CONDA_FIRST = auto()
    FORMER_PIN = auto()
    BINARY = auto()
    SOURCE_ONLY = auto()
    AVOIDED_ENTRY = auto()
    CONDA_BEHIND_WHEELS = auto()
    UNSEEN_CONDA = auto()
    AVOIDED = auto()
    RECIPE = auto()
    RELUCTANT = auto()


class Preference(NamedTuple):
    """What bears on the order of one distribution's candidates."""

    # For a `[dependencies]` entry, the source that wins at equal version. Otherwise wheels come first.
    tie: Source | None = None
    pinned: LockedPackage | None = None
    # The conda package and version that conda would choose by itself, if it would choose one.
    supplied: tuple[str, str] | None = None
    prereleases: bool = False
    doubtful: frozenset[str] = frozenset()
    # noarch conda packages of releases whose authors rule this Python out.
    unsupported: frozenset[Candidate] = frozenset()
    conda_first: bool = False
    # The pin says nothing about the source, because `prefer` has changed.
    source_released: bool = False
    # Wheels that a rule avoids. An entry of `[pypi-dependencies]` still takes them before conda's package.
    avoided: frozenset[Candidate] = frozenset()
    index_first: bool = False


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
        self._has_wheels = any(candidate.kind == "wheel" for candidate in candidates)
        self._rankings: dict[tuple[bool, ...], Ranking] = {}

    @cached_property
    def _by_version(self) -> dict[Version | None, Candidate]:
        return {candidate.version: candidate for candidate in self.candidates}

    def at(self, version: Version | None) -> Candidate | None:
        return self._by_version.get(version)

    def wheel_at(self, version: Version | None) -> Candidate | None:
        found = self.at(version)
        return found if found and found.kind == "wheel" else None

    def python_refusal(self, version: Version | None) -> Refusal | None:
        found = self.at(version)
        return found.refusal if found and found.refusal and found.refusal.reason is Reason.REQUIRES_PYTHON else None

    def ranking(self, others: list[Candidate], preference: Preference) -> Ranking:
        """With the `others`, from conda and from recipes."""
        if preference.pinned or preference.avoided or others not in ([], [SOME_CONDA]):
            return self._ranked(others, preference)
        key = (bool(others), preference.prereleases, preference.conda_first)
        if key not in self._rankings:
            self._rankings[key] = self._ranked(others, preference)
        return self._rankings[key]

    def _ranked(self, others: list[Candidate], preference: Preference) -> Ranking:
        tiers: dict[_Tier, list[Candidate]] = {tier: [] for tier in _Tier}
        ordinary = tiers[_Tier.BINARY if self._has_wheels else _Tier.SOURCE_ONLY]
        pinned = self.at(parse_version(preference.pinned.version)) if preference.pinned else None
        for candidate in self.candidates:
            is_special = (
                candidate.is_yanked or candidate.is_prerelease or candidate is pinned or candidate in preference.avoided
            )
            (tiers[self._tier(candidate, preference)] if is_special else ordinary).append(candidate)
        joined = set()
        for candidate in others:
            joined.add(tier := self._tier(candidate, preference))
            tiers[tier].append(candidate)
        kinds = ["wheel", "conda", "sdist"] if preference.tie == "pypi" else ["conda", "wheel", "sdist"]

        def at_equal_version(candidate: Candidate) -> tuple[bool, int]:
            place = kinds.index(candidate.kind) if candidate.kind in kinds else len(kinds)
            return candidate.conda_name in preference.doubtful, place

        for tier in joined:
            tiers[tier] = sorted(sorted(tiers[tier], key=at_equal_version), key=version_of, reverse=True)
        ascending = self.candidates[::-1]
        for candidate in others:
            if candidate.version:
                insort(ascending, candidate, key=version_of)
        return Ranking([other for tier in tiers.values() for other in tier], ascending)

    def _tier(self, candidate: Candidate, preference: Preference) -> _Tier:
        conda = candidate.kind == "conda"
        if conda and preference.supplied:
            is_chosen = (candidate.conda_name, candidate.conda_version) == preference.supplied
            return _Tier.CONDAS_CHOICE if is_chosen else _Tier.CONDAS_OTHERS
        if is_pinned(candidate, preference.pinned) and not preference.source_released:
            return _Tier.PINNED_WHEEL if candidate.source == "pypi" else _Tier.PINNED
        if candidate in preference.unsupported:
            return _Tier.RELUCTANT
        if candidate.is_yanked or (candidate.is_prerelease and not preference.prereleases):
            return _Tier.RELUCTANT
        if candidate.kind == "recipe":
            return _Tier.RECIPE
        if candidate.source == "conda" and preference.conda_first and candidate.conda_name not in preference.doubtful:
            return _Tier.CONDA_FIRST
        if is_pinned(candidate, preference.pinned) and not conda:
            return _Tier.FORMER_PIN
        if candidate in preference.avoided:
            return _Tier.AVOIDED_ENTRY if preference.index_first else _Tier.AVOIDED
        if candidate is SOME_CONDA:
            return _Tier.UNSEEN_CONDA
        if not self._has_wheels:
            return _Tier.BINARY if conda else _Tier.SOURCE_ONLY
        if not conda or preference.tie:
            return _Tier.BINARY
        # A wheel's dependency comes from conda where the index has the release but no wheel for us.
        is_listed = version_of(candidate) <= version_of(self.candidates[0])
        return _Tier.BINARY if is_listed and not self.wheel_at(candidate.version) else _Tier.CONDA_BEHIND_WHEELS
