"""The result of one check of an environment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from lockgen.base.wording import counted

Status = Literal["passed", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Result:
    check: str
    status: Status
    summary: str
    details: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    # All that a failed command printed, of which `details` is the end.
    output: str = field(default="", compare=False, repr=False)
    timed_out: bool = False


def as_json(result: Result) -> dict[str, object]:
    return {key: getattr(result, key) for key in ("check", "status", "summary", "details", "hints")}


def result_from_faults(
    check: str, success: str, faults: Sequence[str], doubts: Sequence[str] = (), *, hint: str
) -> Result:
    """Faults fail the check and doubts only warn. `success` sums up a check that has neither."""
    if faults:
        return Result(check, "failed", counted(len(faults), "fault"), (*faults, *doubts), (hint,))
    if doubts:
        return Result(check, "warning", f"{success}; {counted(len(doubts), 'doubt')}", tuple(doubts))
    return Result(check, "passed", success)
