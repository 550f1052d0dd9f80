"""Defines a rule: the packages and targets that it applies to, and what it does to them.

The fields follow the keys of a `[[rule]]` table, which docs/rules.md explains.
"""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.base.names import UNKNOWN_VERSION
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT
from lockgen.spec.targets import STAND_IN, Target, numbers

_ANY = SpecifierSet()
_UNKNOWN = Version(UNKNOWN_VERSION)


def matches_any(text: str, patterns: Iterable[str]) -> bool:
    """Return whether the text equals one of the patterns, or matches it as a shell-style glob."""
    return any(text == pattern or (_is_glob(pattern) and fnmatchcase(text, pattern)) for pattern in patterns)


def _is_glob(pattern: str) -> bool:
    """Tell globs from plain names, for which `fnmatch` would spend more time compiling than matching."""
    return "*" in pattern or "?" in pattern or "[" in pattern


def _matches_glob(text: str, pattern: str | None) -> bool:
    """Match a glob that a leading `!` negates. If there is no pattern, any text matches."""
    return pattern is None or fnmatchcase(text, pattern.removeprefix("!")) != pattern.startswith("!")


def _is_within(version: str | None, bound: SpecifierSet | None) -> bool:
    return bound is None or (version is not None and bound.contains(version))


class Subject(NamedTuple):
    """The facts about a candidate or a locked package that rules test. A fact that is not known keeps its default."""

    name: str
    version: Version | None
    source: Literal["conda", "pypi", "recipe"]
    build: str = ""
    compiled_wheel: bool = False
    released: datetime.datetime | None = None
    # The names of the distributions that it depends on.
    needs: frozenset[str] = frozenset()


class PackageMatch(NamedTuple):
    """A rule's conditions on a package. A field that keeps its default sets no condition."""

    names: tuple[str, ...] = ()
    versions: SpecifierSet = _ANY
    sources: tuple[str, ...] = ()
    build: str | None = None
    local: str | None = None
    compiled_wheel: bool = False
    needs: str | None = None
    released_before: datetime.datetime | None = None

    def covers(self, subject: Subject) -> bool:
        """Return whether the package meets every condition but the one on its name, which `RuleBook` tests."""
        version, released = subject.version, subject.released
        return (
            (not self.sources or subject.source in self.sources)
            and (subject.compiled_wheel or not self.compiled_wheel)
            and (self.needs is None or self.needs in subject.needs)
            and (self.released_before is None or (released is not None and released < self.released_before))
            and self.covers_version(version)
            and _matches_glob(subject.build, self.build)
            and _matches_glob((version and version.local) or "", self.local)
        )

    def covers_version(self, version: Version | None) -> bool:
        """Return whether the version is within `versions`.

        A project that computes its version is locked as version 0, which must not count as its oldest release. Version
        0 therefore matches only a bound that names 0, such as the `<=0` that `--prove` writes for such a project.
        """
        if not self.versions:
            return True
        if version is None or not self.versions.contains(version, prereleases=True):
            return False
        return version != _UNKNOWN or any(clause.version == UNKNOWN_VERSION for clause in self.versions)


class TargetMatch(NamedTuple):
    """A rule's conditions on the target. A field that is None sets no condition."""

    platform: str | None = None
    cuda: bool | SpecifierSet | None = None
    gpu: bool | None = None
    metal: bool | None = None
    macos: SpecifierSet | None = None
    compute_capability: SpecifierSet | None = None
    names: tuple[str, ...] = ()

    def covers(self, target: Target) -> bool:
        """Return whether the target meets every condition."""
        if isinstance(self.cuda, SpecifierSet):
            cuda_fits = target.cuda is not None and self.cuda.contains(target.cuda)
        else:
            cuda_fits = self.cuda in (None, target.cuda is not None)
        return (
            cuda_fits
            and (not self.names or target.name.removesuffix(STAND_IN) in self.names)
            and _matches_glob(target.platform, self.platform)
            and self.gpu in (None, target.promises_cuda)
            and self.metal in (None, target.metal)
            and _is_within(target.macos, self.macos)
            and _is_within(target.compute_capability, self.compute_capability)
        )


class RuleRequirement(NamedTuple):
    """A PEP 508 requirement that a rule adds, and the source that it must come from, if that matters.

    In the template, `{version}` stands for the matched package's version, and `{release}` for that version without a
    suffix such as `.post1`.
    """

    template: str
    source: Literal["conda", "pypi"] | None = None


class Learnt(NamedTuple):
    """Where `--prove` learnt a rule, so that an upgrade can try whether the rule is still needed."""

    # The check that failed without the rule, such as "verify.tests" or "smoke flax", and the platform that ran it.
    check: str
    platform: str
    # The file and line in the project's own code where the check failed, such as "train.py:12".
    at: str | None = None
    environment: str = DEFAULT_ENVIRONMENT
    # The rule raises a version that `resolution = "lowest"` had led to.
    lowest: bool = False

    @property
    def check_in_words(self) -> str:
        """Return the check's name as a message gives it, such as "your check `tests`"."""
        kind, _, name = self.check.partition(".")
        return f"your check `{name}`" if kind == "verify" else f"the check `{self.check}`"


@dataclass(frozen=True)
class Rule:
    """One correction to packages' metadata. Its conditions come first, and then its actions."""

    id: str
    reason: str
    basis: str
    package: PackageMatch = field(default=PackageMatch())
    target: TargetMatch = field(default=TargetMatch())
    extra: str | None = None
    # The rule applies only to packages that the spec names.
    named: bool = False
    unless_named: tuple[str, ...] = ()
    # These conditions are tested on the finished lock, so only `env` and `advise` can use them.
    unless_locked: tuple[str, ...] = ()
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
    # The oldest CUDA driver, GPU, macOS or glibc that the package runs on, as pairs of a `Target` field and a version.
    floors: tuple[tuple[str, str], ...] = ()
    refuse: bool = False
    # The package's wheels are taken only where no other binary fits.
    avoid: bool = False
    # The package is refused, unless the target then has no solution. `avoid` is set too.
    last_resort: bool = False
    # The wheels whose file names match these patterns are passed over for the release's other files.
    skip_wheels: tuple[str, ...] = ()
    # Only one of the matching packages is locked: the "first" in the rule's list, or the one "named" in the spec.
    keep_one: str | None = None
    # The package's requirements on distributions that match these patterns are ignored.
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
        """Return False for a rule that only gives advice, sets variables or aligns versions."""
        adds = self.require or self.require_one_of or self.constrain or self.constrain_conda or self.floor_from_extra
        removes = self.refuse or self.avoid or self.drop_requirements or self.skip_wheels
        return bool(adds or removes or self.floors or self.require_conda)

    def drops(self, name: str) -> bool:
        """Return whether the rule ignores the package's requirement on this distribution."""
        return matches_any(name, self.drop_requirements)

    def unmet_floor(self, target: Target) -> tuple[str, str] | None:
        """Return the first of the rule's floors that the target is below.

        A target with no CUDA meets no CUDA floor. Any other floor applies only to a target that has that setting.
        """
        for key, floor in self.floors:
            actual = getattr(target, key)
            if (key == "cuda" and not actual) or (actual and numbers(actual) < numbers(floor)):
                return key, floor
        return None
