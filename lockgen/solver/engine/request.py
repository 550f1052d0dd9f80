"""Defines the input of one target's solve."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.lock.model import LockedPackage
from lockgen.solver.engine.needs import AnyNeed
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.targets import Target

# These find a lower and an upper bound, in a wheel's syntax or in conda's.
_FLOOR = re.compile(r">|==|~=|^\S+ =?\d")
_CAP = re.compile(r"<|==|~=|\d\.?\*|^\S+ =?\d")


def has_floor(requirement: str) -> bool:
    """Say whether a requirement or a match spec has a lower bound."""
    return bool(_FLOOR.search(requirement))


def has_cap(requirement: str) -> bool:
    """Say whether a requirement or a match spec has an upper bound."""
    return bool(_CAP.search(requirement))


@dataclass(frozen=True)
class Pins:
    """Holds what an earlier lock chose. A pin is a preference, and gives way when it no longer fits."""

    conda: Mapping[str, LockedPackage] = field(default_factory=dict)
    distributions: Mapping[str, LockedPackage] = field(default_factory=dict)
    # The names that are being upgraded, and so have no pin.
    released: frozenset[str] = frozenset()
    # `prefer` has changed to or from "conda-first", so a distribution need not keep its source.
    sources_released: bool = False
    # The compiled packages must become wheels, so a conda package gives way to the wheel of its version.
    moves_to_wheels: bool = False
    # The version that the earlier lock had of each distribution, even if that is being upgraded.
    earlier: Mapping[str, Version] = field(default_factory=dict)
    # The distributions that its entries capped. If that is not known, no entry takes a locked version back.
    capped: frozenset[str] | None = None
    # It was solved with another `as-of`, or with none.
    has_new_as_of: bool = False
    # A check will show how far an upgrade can go, so the days of these entries do not hold. "*" stands for every day.
    passed_days: frozenset[str] = frozenset()

    def heeds(self, entry: str) -> bool:
        """Say whether the day that this entry gives is in force."""
        return self.passed_days.isdisjoint((entry, "*"))

    def without(self, names: Collection[str]) -> Pins:
        """Return the pins less those of these distributions, and of the conda packages that provide them."""
        conda = {name: pin for name, pin in self.conda.items() if pin.provides.keys().isdisjoint(names)}
        distributions = {name: pin for name, pin in self.distributions.items() if name not in names}
        return replace(self, conda=conda, distributions=distributions)

    @classmethod
    def of(cls, packages: Sequence[LockedPackage], released: Collection[str] = ()) -> Pins:
        """Pin all of these packages but the released ones. Where two have the same name, the later wins."""
        asked = frozenset(map(canonicalize_name, released))
        all_released: set[str] = set(asked)
        conda, distributions = {}, {}
        for package in packages:
            if not asked.isdisjoint(package.names):
                all_released |= package.names
                continue
            if package.kind == "conda":
                conda[package.name] = package
            distributions.update(dict.fromkeys(package.distributions, package))
        return cls(conda, distributions, frozenset(all_released))


@dataclass(frozen=True)
class Request:
    """Asks the engine to solve one target of a spec for one minor version of Python."""

    spec: Spec
    wanted: TargetSpec
    python_minor: str
    pins: Pins = field(default_factory=Pins)
    # Bounds from outside the spec, such as those that align targets.
    imposed: tuple[AnyNeed, ...] = ()
    # If this is set, the solve is for an sdist's build environment, which takes only wheels for this exact Python.
    build_python: str | None = None
    # Before reporting a failure, read every conda build that it rests on. An experiment can do without that.
    thorough: bool = True
    # The only distributions that may be compiled when no binary fits. If this is None, any may.
    compilable: frozenset[str] | None = None

    @property
    def target(self) -> Target:
        """The kind of machine to solve for."""
        return self.wanted.target
