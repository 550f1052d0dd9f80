"""The errors that lockgen reports, each with its exit code."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One thing that went wrong: what happened, why, and what to change."""

    message: str
    details: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()

    def __str__(self) -> str:
        details = (f"  {line}" for line in self.details)
        hints = (f"hint: {line}" for line in self.hints)
        return "\n".join([f"error: {self.message}", *details, *hints])


class LockgenError(Exception):
    """Base of every error that lockgen raises on purpose."""

    exit_code = 1

    def __init__(self, problems: str | Iterable[Problem], *, hint: str | None = None) -> None:
        if isinstance(problems, str):
            problems = [Problem(problems, hints=(hint,) if hint else ())]
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


class NoSolutionError(LockgenError):
    """No lock satisfies the spec."""

    # The targets that do have a solution.
    solvable: tuple[str, ...] = ()


class CheckError(LockgenError):
    """A lock or an environment is not what it should be."""


class InputError(LockgenError):
    """A file or an argument is wrong."""

    exit_code = 2


class SystemFault(LockgenError):
    """The network or the machine failed; the same input may work later."""

    exit_code = 3


class Unreachable(SystemFault):
    """A server did not give what was asked for. `status` is None if it gave no answer."""

    def __init__(self, problems: Iterable[Problem], url: str = "", status: int | None = None) -> None:
        super().__init__(problems)
        self.url, self.status = url, status
