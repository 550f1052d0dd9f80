"""A rule: which packages on which targets it is about, and what it does to them."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.spec.targets import Target, numbers

_ANY = SpecifierSet()


def matches_any(text: str, patterns: Iterable[str]) -> bool:
    return any(text == pattern or (_is_glob(pattern) and fnmatchcase(text, pattern)) for pattern in patterns)


def _is_glob(pattern: str) -> bool:
    """`fnmatch` compiles a regex per pattern, which for the many plain names costs more than the matching."""
    return "*" in pattern or "?" in pattern or "[" in pattern


def _fits(text: str, pattern: str | None) -> bool:
    """A glob, negated by a leading `!`."""
    return pattern is None or fnmatchcase(text, pattern.removeprefix("!")) != pattern.startswith("!")


def _is_within(version: str | None, bound: SpecifierSet | None) -> bool:
    return bound is None or (version is not None and bound.contains(version))


class Subject(NamedTuple):
    """A candidate or a locked package, as rules are matched against it. What is not known keeps its default."""

    name: str
    version: Version | None
    source: Literal["conda", "pypi", "recipe"]
    build: str = ""
    compiled_wheel: bool = False
    released: datetime.datetime | None = None
    needs: frozenset[str] = frozenset()


class PackageMatch(NamedTuple):
    names: tuple[str, ...] = ()
    versions: SpecifierSet = _ANY
    sources: tuple[str, ...] = ()
    build: str | None = None
    local: str | None = None
    compiled_wheel: bool = False
    needs: str | None = None
    released_before: datetime.datetime | None = None

    def covers(self, subject: Subject) -> bool:
        """Checks all but the name, which `RuleBook` has already matched."""
        version, released = subject.version, subject.released
        return (
            (not self.sources or subject.source in self.sources)
            and (subject.compiled_wheel or not self.compiled_wheel)
            and (self.needs is None or self.needs in subject.needs)
            and (self.released_before is None or (released is not None and released < self.released_before))
            and (not self.versions or (version is not None and self.versions.contains(version, prereleases=True)))
            and _fits(subject.build, self.build)
            and _fits((version and version.local) or "", self.local)
        )


class TargetMatch(NamedTuple):
    platform: str | None = None
    cuda: bool | SpecifierSet | None = None
    gpu: bool | None = None
    metal: bool | None = None
    macos: SpecifierSet | None = None
    compute_capability: SpecifierSet | None = None

    def covers(self, target: Target) -> bool:
        if isinstance(self.cuda, SpecifierSet):
            cuda_fits = target.cuda is not None and self.cuda.contains(target.cuda)
        else:
            cuda_fits = self.cuda in (None, target.cuda is not None)
        return (
            cuda_fits
            and _fits(target.platform, self.platform)
            and self.gpu in (None, target.promises_cuda)
            and self.metal in (None, target.metal)
            and _is_within(target.macos, self.macos)
            and _is_within(target.compute_capability, self.compute_capability)
        )


class RuleRequirement(NamedTuple):
    """A PEP 508 requirement, in which `{version}` stands for the matched package's."""

    template: str
    source: Literal["conda", "pypi"] | None = None


class Learnt(NamedTuple):
    """Where `--prove` learnt a rule, so that an upgrade can try whether the rule is still needed."""

    # The check that failed without the rule, such as "verify.tests" or "smoke flax", and the platform that ran it.
    check: str
    platform: str
    # The file and line in the project's own code where the check failed, such as "train.py:12".
    at: str | None = None

    @property
    def check_in_words(self) -> str:
        """The check as a message names it after "for"."""
        kind, _, name = self.check.partition(".")
        return f"your check `{name}`" if kind == "verify" else f"the check `{self.check}`"


@dataclass(frozen=True)
class Rule:
    id: str
    reason: str
    basis: str
    package: PackageMatch = field(default=PackageMatch())
    target: TargetMatch = field(default=TargetMatch())
    extra: str | None = None
    # It holds only for packages that the spec names.
    named: bool = False
    unless_named: tuple[str, ...] = ()
    unless_locked: tuple[str, ...] = ()
    # Further conditions for `env` and `advise`, which are judged on the finished lock.
    with_locked: tuple[str, ...] = ()
    with_conda: tuple[str, ...] = ()
    ignoring: tuple[str, ...] = ()
    # Two or more locked packages must match.
    several: bool = False

    require: tuple[RuleRequirement, ...] = ()
    require_one_of: tuple[RuleRequirement, ...] = ()
    constrain: tuple[RuleRequirement, ...] = ()
    require_conda: tuple[str, ...] = ()
    constrain_conda: tuple[str, ...] = ()
    floor_from_extra: str | None = None
    # The oldest CUDA driver, GPU, macOS or glibc that the package runs on, by the target's key.
    floors: tuple[tuple[str, str], ...] = ()
    refuse: bool = False
    # Its wheels are taken only where no other binary fits.
    avoid: bool = False
    # Patterns of the names to leave out of what the package requires.
    drop_requirements: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    advise: Literal["note", "warning"] | None = None
    align: bool = False
    # The error for a failed solve may suggest switching this rule off.
    optional: bool = False
    # Set for a rule that `--prove` wrote. Its `reason` is then the error, and its `basis` the versions that were tried.
    learnt: Learnt | None = None
    # The rule as JSON, without the keys that only explain it. A lock is stale when this changes in a project's rule.
    digest: str = ""

    @cached_property
    def affects_solve(self) -> bool:
        """False for a rule that only gives advice, sets variables or aligns versions."""
        adds = self.require or self.require_one_of or self.constrain or self.constrain_conda or self.floor_from_extra
        return bool(adds or self.floors or self.require_conda or self.refuse or self.avoid or self.drop_requirements)

    def drops(self, name: str) -> bool:
        return matches_any(name, self.drop_requirements)

    def unmet_floor(self, target: Target) -> tuple[str, str] | None:
        """A target with no CUDA meets no CUDA floor. The other floors are only for targets that state them."""
        for key, floor in self.floors:
            actual = getattr(target, key)
            if numbers(actual) < numbers(floor) if actual else key == "cuda":
                return key, floor
        return None
