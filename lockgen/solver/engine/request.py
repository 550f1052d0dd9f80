"""The input of one target's solve."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from lockgen.lock.model import LockedPackage
from lockgen.solver.engine.needs import AnyNeed
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.targets import Target


@dataclass(frozen=True)
class Pins:
    """What an earlier lock chose. Pins are preferences: they give way when they no longer fit."""

    conda: Mapping[str, LockedPackage] = field(default_factory=dict)
    distributions: Mapping[str, LockedPackage] = field(default_factory=dict)
    released: frozenset[str] = frozenset()
    # `prefer` has changed to or from "conda-first", so a distribution need not keep its source.
    sources_released: bool = False

    @classmethod
    def of(cls, packages: Sequence[LockedPackage], released: Collection[str] = ()) -> Pins:
        """Where two packages have one name, the later wins."""
        names = frozenset(map(canonicalize_name, released))
        kept = [package for package in packages if names.isdisjoint(package.names)]
        return cls(
            {package.name: package for package in kept if package.kind == "conda"},
            {name: package for package in kept for name in package.distributions},
            names.union(*(package.names for package in packages if not names.isdisjoint(package.names))),
        )


@dataclass(frozen=True)
class Request:
    spec: Spec
    wanted: TargetSpec
    python_minor: str
    pins: Pins = field(default_factory=Pins)
    # Bounds from outside the spec, such as those that align targets.
    imposed: tuple[AnyNeed, ...] = ()
    # For an sdist's build environment: wheels alone, for this exact Python.
    build_python: str | None = None
    # Prove a failure by reading every conda build that it rests on. A trial needs no such proof.
    thorough: bool = True

    @property
    def target(self) -> Target:
        return self.wanted.target
