"""Shows the progress of an install: bars on a terminal, and one line for each stage elsewhere."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lockgen.cli.output import is_animated, plain, status

if TYPE_CHECKING:
    from rich.progress import Progress as Display
    from rich.progress import TaskID

    from lockgen.base.progress import Progress


@contextlib.contextmanager
def bars() -> Iterator[Progress]:
    """Yield a progress reporter that any thread may call, and remove its bars when the block ends."""
    reporter = _Reporter()
    try:
        yield reporter
    finally:
        reporter.close()


class _Reporter:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._closed = False
        self._printed: set[str] = set()
        self._tasks: dict[str, TaskID] = {}
        self._display: Display | None = None

    def __call__(self, stage: str, done: int, total: int, detail: str = "") -> None:
        with self._mutex:
            if self._closed:
                return
            if is_animated():
                self._draw(stage, done, total, detail)
            elif stage not in self._printed:
                self._printed.add(stage)
                status(stage)

    def _draw(self, stage: str, done: int, total: int, detail: str) -> None:
        # The display starts only now, so that a run with nothing to do neither imports rich nor draws anything.
        self._display = self._display or _start_display()
        if stage not in self._tasks:
            self._tasks[stage] = self._display.add_task(plain(stage), detail="")
        self._display.update(self._tasks[stage], completed=done, total=total, detail=plain(detail))

    def close(self) -> None:
        with self._mutex:
            self._closed = True
            if self._display:
                self._display.stop()


def _start_display() -> Display:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.start()
    return display
