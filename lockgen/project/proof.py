"""What a proof found, as `solve --prove` reports it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Mend:
    """A package that had to be held back or added for a check to pass."""

    check: str
    error: str
    package: str
    requirement: str
    # A package and its version; None if the held one fails by itself.
    needed_by: str | None
    # The package's versions on either side of the boundary. None is its absence.
    passed: str | None
    failed: str | None

    @property
    def sides(self) -> str:
        good = f"with {self.package} {self.passed}" if self.passed else f"without {self.package}"
        return f"passed {good} and failed {f'with {self.failed}' if self.failed else 'without it'}"


@dataclass(frozen=True)
class Proof:
    # The target that ran, or this machine's platform if a stand-in did.
    target: str
    stand_in: bool
    checks: tuple[str, ...]
    mends: tuple[Mend, ...]
    trials: int
    unproven: tuple[str, ...]
