"""The result of one check of an environment."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from lockgen.base.wording import counted

Status = Literal["passed", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Result:
    """How one check ended, with the lines and the hints to show for it."""

    check: str
    status: Status
    summary: str
    details: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    # All that a failed command printed, of which `details` is the end.
    output: str = field(default="", compare=False, repr=False)
    timed_out: bool = False
    # The check is about whether a GPU can be used.
    on_gpu: bool = False
    # The output names a secret variable that the check was not given.
    lacks_secret: bool = False
    # A Python program from outside the environment that the check ran, so that it says nothing about the environment.
    outside_program: str | None = None
    # The files of code that an `imports` check could not read, each with the cause.
    unread: tuple[str, ...] = ()
    # For a check of many names, the traceback of each name that fails.
    tracebacks: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    def reworded(self, change: Callable[[str], str]) -> Result:
        """Return the result with a change made to all that the check printed."""
        return replace(
            self,
            summary=change(self.summary),
            details=tuple(map(change, self.details)),
            output=change(self.output),
            tracebacks={name: change(text) for name, text in self.tracebacks.items()},
        )


def as_json(result: Result) -> dict[str, object]:
    """Return a result as `--json` shows it."""
    return {key: getattr(result, key) for key in ("check", "status", "summary", "details", "hints")}


def result_from_faults(
    check: str, success: str, faults: Sequence[str], warnings: Sequence[str] = (), *, hint: str
) -> Result:
    """Faults fail the check and warnings do not. `success` sums up a check that has neither."""
    if faults:
        return Result(check, "failed", counted(len(faults), "fault"), (*faults, *warnings), (hint,))
    if warnings:
        return Result(check, "warning", f"{success}; {counted(len(warnings), 'warning')}", tuple(warnings))
    return Result(check, "passed", success)
