"""Requirements, as the solver sees them, each with where it came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from lockgen.spec.model import CondaEntry, PythonEntry, Source
from lockgen.spec.rules.model import Rule


@dataclass(frozen=True)
class AlignedWith:
    """The origin of a bound that keeps a package at the version that another target has."""

    target: str


@dataclass(frozen=True)
class Trial:
    """The origin of a bound that an experiment adds, such as a step of the search behind `--prove`."""


# Where a requirement came from. None stands for a package's own metadata.
Why = PythonEntry | CondaEntry | Rule | AlignedWith | Trial | None


@dataclass(frozen=True)
class Need:
    """A requirement on a Python distribution. An optional one bounds it without asking for it."""

    name: str
    specifier: SpecifierSet
    extras: frozenset[str] = frozenset()
    optional: bool = False
    source: Source | None = None
    why: Why = field(default=None, hash=False)
    # The Python patch releases on which it holds, when a marker splits them.
    pythons: frozenset[str] | None = None

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Needs are looked up in every round, and a specifier is slow to hash."""
        return hash((self.name, self.specifier, self.extras))

    @property
    def requirement(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.name}{extras}{self.specifier}"

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        origin = {"conda": " from conda", "pypi": " from an index", "recipe": " from a recipe", None: ""}[self.source]
        return f"{self.name}{extras} {self.specifier}".strip() + origin


@dataclass(frozen=True)
class CondaNeed:
    """A match spec."""

    spec: str
    optional: bool = False
    why: Why = None

    def __hash__(self) -> int:
        return hash(self.spec)

    def __str__(self) -> str:
        return self.spec


@dataclass(frozen=True)
class OneOf:
    """The first of these that works."""

    alternatives: tuple[Need, ...]
    why: Why = field(default=None, hash=False)

    def __str__(self) -> str:
        return " or ".join(map(str, self.alternatives))


AnyNeed = Need | CondaNeed | OneOf


class Reason(Enum):
    """Why a candidate cannot be used. Beside each is what its refusal's `detail` holds."""

    TOO_NEW = auto()  # For exclude-newer.
    AFTER_AS_OF = auto()
    REQUIRES_PYTHON = auto()  # The bound.
    OTHER_PYTHON = auto()  # A build of Python itself.
    NO_BUILD_FOR_PYTHON = auto()
    NO_WHEEL = auto()  # The Python, if there are wheels for others on this platform.
    SYSTEM_TOO_OLD = auto()
    NO_WHEEL_TO_BUILD_WITH = auto()
    BUILD_REQUIREMENTS = auto()  # Those that cannot be had.
    PROJECT_NEEDS_COMPILER = auto()
    DYNAMIC_METADATA = auto()  # The source's account of it.
    DEFECT = auto()  # The source's or the recipe's account of it.
    WRONG_METADATA = auto()
    BAD_MARKER = auto()  # The requirement.
    URL_REQUIREMENT = auto()  # The name.
    MISSING_EXTRA = auto()  # The extra.
    PRERELEASE = auto()
    YANKED = auto()
    RULE = auto()


class Refusal(NamedTuple):
    reason: Reason
    detail: str = ""
    rule: Rule | None = None
    # The target's setting that, if raised to this value, would lift the refusal.
    floor: tuple[str, str] | None = None
    # The release exists, but not in a form that this target can install.
    no_binary: bool = False
    # It has an sdist, which would have to be compiled.
    needs_compiler: bool = False

    @property
    def is_about_python(self) -> bool:
        reasons = (Reason.REQUIRES_PYTHON, Reason.NO_BUILD_FOR_PYTHON, Reason.OTHER_PYTHON)
        return self.reason in reasons or (self.reason is Reason.NO_WHEEL and bool(self.detail))


class Terms(NamedTuple):
    """What choosing something entails, or why it cannot be chosen."""

    needs: tuple[AnyNeed, ...] = ()
    refusal: Refusal | None = None


NO_TERMS = Terms()


def need_for(entry: PythonEntry, *, optional: bool = False) -> Need:
    return Need(entry.name, entry.specifier, entry.extras, optional, entry.source, why=entry)
