"""This module defines the callback through which long tasks report progress, so that only the CLI prints."""

from __future__ import annotations

from typing import Protocol


class Progress(Protocol):
    """A task calls this to report that `done` of the `total` steps of a stage are finished."""

    def __call__(self, stage: str, done: int, total: int, detail: str = "") -> None:
        """Report progress. Any thread may call this, and several stages may be under way at once."""


def silent(stage: str, done: int, total: int, detail: str = "") -> None:
    """Discard a report of progress."""
