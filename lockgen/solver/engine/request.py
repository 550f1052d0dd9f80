"""Defines the input of one target's solve."""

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
    """Holds what an earlier lock chose. A pin is a preference, and gives way when it no longer fits."""

    conda: Mapping[str, LockedPackage] = field(default_factory=dict)
    distributions: Mapping[str, LockedPackage] = field(default_factory=dict)
    # The names that are being upgraded, and so have no pin.
    released: frozenset[str] = frozenset()
    # `prefer` has changed to or from "conda-first", so a distribution need not keep its source.
    sources_released: bool = False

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
