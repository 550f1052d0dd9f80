"""How an install tells of its progress without printing."""

from __future__ import annotations

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: int, total: int, detail: str = "") -> None:
        """Called from any thread. Several stages may be under way at once."""


def silent(stage: str, done: int, total: int, detail: str = "") -> None:
    pass
