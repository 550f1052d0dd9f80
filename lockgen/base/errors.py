"""This module defines the errors that lockgen reports, and the exit code of each."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from lockgen.base.secrets import without_credentials


class Problem(NamedTuple):
    """A problem says what went wrong (`message`), why (`details`) and what to change (`hints`)."""

    message: str
    details: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()

    def without_credentials(self) -> Problem:
        """Return the problem with no credential in any URL that it quotes."""
        details, hints = (tuple(map(without_credentials, lines)) for lines in (self.details, self.hints))
        return Problem(without_credentials(self.message), details, hints)

    def __str__(self) -> str:
        details = (f"  {line}" for line in self.details)
        hints = (f"hint: {line}" for line in self.hints)
        return "\n".join([f"error: {self.message}", *details, *hints])


class LockgenError(Exception):
    """Every error that lockgen raises on purpose derives from this class, and holds one or more problems."""

    exit_code = 1

    def __init__(self, problems: str | Iterable[Problem], *, hint: str | None = None) -> None:
        if isinstance(problems, str):
            problems = [Problem(problems, hints=(hint,) if hint else ())]
        self.problems = tuple(dict.fromkeys(problem.without_credentials() for problem in problems))
        super().__init__("\n".join(map(str, self.problems)))


class NoSolutionError(LockgenError):
    """No lock satisfies the spec."""

    # The targets that do have a solution.
    solvable: tuple[str, ...] = ()


class CheckError(LockgenError):
    """A lock, a build or an environment failed a check."""


class BuildFailed(CheckError):
    """A package could not be built. `groups` are those that need it."""

    def __init__(self, problems: Iterable[Problem], package: str, groups: Iterable[str]) -> None:
        super().__init__(problems)
        self.package, self.groups = package, frozenset(groups)

    @property
    def going_on(self) -> str:
        """Return the words with which a command says that it does without those groups."""
        return f"{self.package} cannot be built, so this goes on without the group {', '.join(sorted(self.groups))}"


class InputError(LockgenError):
    """A file or an argument is wrong."""

    exit_code = 2


class SystemFault(LockgenError):
    """The network or the machine failed; the same input may work later."""

    exit_code = 3


class Unreachable(SystemFault):
    """A request failed. `status` is the HTTP status, or None if the server never answered."""

    def __init__(self, problems: Iterable[Problem], url: str = "", status: int | None = None) -> None:
        super().__init__(problems)
        self.url, self.status = url, status
