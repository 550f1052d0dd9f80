"""What a proof found, as `solve --prove` reports it."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class AlsoHeld:
    """A package that a bound on another one holds back in turn."""

    package: str
    version: str
    # The version that it has without that bound.
    newest: str
    # The spec names it.
    named: bool


@dataclass(frozen=True)
class Mend:
    """A package that had to be held back, raised or added for a check to pass."""

    check: str
    error: str
    package: str
    requirement: str
    # The package that needs this, with its version. None if the project does, or if the package fails by itself.
    needed_by: str | None
    # The package's versions on either side of the boundary. None means that it was not installed.
    passed: str | None
    failed: str | None
    # The line of the project's own code that failed, such as "train.py:12".
    at: str | None = None
    also_holds: tuple[AlsoHeld, ...] = ()
    # The id of the rule that was learnt.
    rule: str = ""

    @property
    def sides(self) -> str:
        """The boundary in words."""
        good = f"with {self.package} {self.passed}" if self.passed else f"without {self.package}"
        return f"passed {good} and failed {f'with {self.failed}' if self.failed else 'without it'}"


@dataclass(frozen=True)
class Proof:
    """The checks that passed on one target, and what it took."""

    # The target that ran, or this machine's platform if a stand-in did.
    target: str
    stand_in: bool
    checks: tuple[str, ...]
    mends: tuple[Mend, ...]
    # How many different sets of packages were tried, besides the lock that failed.
    trials: int
    # The targets on which no check has passed.
    unproven: tuple[str, ...]
    # After an upgrade, how many packages of this target have a newer version than in the earlier lock.
    upgraded: int | None = None
    # The ids of the learnt rules that were no longer needed, and were deleted.
    lifted: tuple[str, ...] = ()
    # For each other target, the distributions of which it has another version than the one that ran.
    differences: dict[str, list[str]] = field(default_factory=dict)
