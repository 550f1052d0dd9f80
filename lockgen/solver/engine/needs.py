"""Defines requirements as the solver sees them, and the reasons for which a candidate can be refused."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from lockgen.base.secrets import without_credentials
from lockgen.spec.model import CondaEntry, PythonEntry, Source
from lockgen.spec.rules.model import Rule

_FROM_SOURCE = {"conda": " from conda", "pypi": " from an index", "recipe": " from a recipe", None: ""}


@dataclass(frozen=True)
class AlignedWith:
    """Is the origin of a bound that keeps a package at the version that another target has."""

    target: str


@dataclass(frozen=True)
class Experiment:
    """Is the origin of a bound that an experiment adds, such as a step of the search behind `--prove`."""


# Where a requirement came from. None stands for a package's own metadata.
Why = PythonEntry | CondaEntry | Rule | AlignedWith | Experiment | None


@dataclass(frozen=True)
class Need:
    """A need is a requirement on a Python distribution. An optional need bounds it without asking for it."""

    name: str
    specifier: SpecifierSet
    extras: frozenset[str] = frozenset()
    optional: bool = False
    source: Source | None = None
    why: Why = field(default=None, hash=False)
    # If a marker holds on only some patch releases of Python, these are they.
    pythons: frozenset[str] | None = None

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        # Needs are looked up in every round, and a specifier is slow to hash.
        return hash((self.name, self.specifier, self.extras))

    @property
    def _name_with_extras(self) -> str:
        return f"{self.name}[{','.join(sorted(self.extras))}]" if self.extras else self.name

    @property
    def requirement(self) -> str:
        """Return the need in the syntax of PEP 508."""
        return f"{self._name_with_extras}{self.specifier}"

    def __str__(self) -> str:
        text = f"{self._name_with_extras} {self.specifier}".strip()
        direct = self.why.direct if isinstance(self.why, PythonEntry) else None
        if direct:
            return f"{text} from {without_credentials(direct.location)}"
        return text + _FROM_SOURCE[self.source]


@dataclass(frozen=True)
class CondaNeed:
    """A conda need is a requirement on a conda package, written as a match spec."""

    spec: str
    optional: bool = False
    why: Why = None

    def __hash__(self) -> int:
        return hash(self.spec)

    def __str__(self) -> str:
        return self.spec


@dataclass(frozen=True)
class OneOf:
    """Asks for the first of several needs that can be met."""

    alternatives: tuple[Need, ...]
    why: Why = field(default=None, hash=False)

    def __str__(self) -> str:
        return " or ".join(map(str, self.alternatives))


AnyNeed = Need | CondaNeed | OneOf


class OwnNeed(NamedTuple):
    """Pairs a requirement that the user wrote, in the spec or in a local project, with its group."""

    need: Need
    group: str


def need_for(entry: PythonEntry, *, optional: bool = False) -> Need:
    """Return the need that an entry of the spec stands for."""
    return Need(entry.name, entry.specifier, entry.extras, optional, entry.source, why=entry)


def python_needs(needs: Iterable[AnyNeed]) -> Iterator[Need]:
    """Yield the needs that are on distributions, including each alternative of a `OneOf`."""
    for need in needs:
        if isinstance(need, OneOf):
            yield from need.alternatives
        elif isinstance(need, Need):
            yield need


class Reason(Enum):
    """Says why a candidate cannot be used. A comment tells what the refusal's `detail` holds, if anything."""

    AFTER_EXCLUDE_NEWER = auto()
    UNDATED = auto()
    REQUIRES_PYTHON = auto()  # The Requires-Python bound.
    OTHER_PYTHON = auto()
    NO_BUILD_FOR_PYTHON = auto()
    NO_WHEEL = auto()  # The Python version, if this platform has wheels for other versions.
    SYSTEM_TOO_OLD = auto()
    NO_WHEEL_TO_BUILD_WITH = auto()
    BUILD_REQUIREMENTS = auto()  # The sdist's build requirements.
    PROJECT_NEEDS_COMPILER = auto()
    DYNAMIC_METADATA = auto()  # A description of what is dynamic.
    DYNAMIC_SDIST = auto()  # The same, for a release on an index.
    DEFECT = auto()  # A description of the defect.
    WRONG_METADATA = auto()
    BAD_MARKER = auto()  # The requirement that has the marker.
    URL_REQUIREMENT = auto()  # The name of the distribution that is required.
    MISSING_EXTRA = auto()  # The extra.
    PRERELEASE = auto()
    YANKED = auto()
    LONG_SLIDE = auto()  # The newest version.
    RULE = auto()


class Refusal(NamedTuple):
    """Records why one candidate cannot be used on a target. Only `explain` puts it into words."""

    reason: Reason
    detail: str = ""
    rule: Rule | None = None
    # Raising this setting of the target to this value would lift the refusal.
    floor: tuple[str, str] | None = None
    # The release exists, but not in a form that this target can install.
    no_binary: bool = False
    # The release has an sdist, which would have to be compiled.
    needs_compiler: bool = False

    @property
    def is_about_python(self) -> bool:
        """Say whether another version of Python could lift the refusal."""
        reasons = (Reason.REQUIRES_PYTHON, Reason.NO_BUILD_FOR_PYTHON, Reason.OTHER_PYTHON)
        return self.reason in reasons or (self.reason is Reason.NO_WHEEL and bool(self.detail))


class Dependencies(NamedTuple):
    """Holds what a candidate needs if it is chosen, or else why it cannot be chosen."""

    needs: tuple[AnyNeed, ...] = ()
    refusal: Refusal | None = None


NO_DEPENDENCIES = Dependencies()
