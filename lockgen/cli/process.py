"""Settings for the whole process, which the command may change and the library may not."""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Iterator

_M_ARENA_MAX = -8


def tune_for_solving() -> None:
    if sys.platform == "linux":
        import ctypes

        # glibc gives threads heaps of their own, which keep what one fetch freed from the next.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A check runs in a session of its own, so it would outlive us unless these signals unwind as Ctrl-C does."""
    endings = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in endings:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in endings:
            signal.signal(number, signal.SIG_DFL)
