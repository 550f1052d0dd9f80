"""Changes settings of the whole process. The command line may do that, and the Python API may not."""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Iterator

_M_ARENA_MAX = -8


def tune_for_solving() -> None:
    """Make all threads share one heap, which lowers the peak memory of a solve."""
    if sys.platform == "linux":
        import ctypes

        # glibc gives threads heaps of their own, which keep what one fetch freed from the next.
        mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
        if mallopt:
            mallopt(_M_ARENA_MAX, 1)


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP like Ctrl-C inside this block, so that scratch folders are deleted on the way out."""
    endings = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in endings:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in endings:
            signal.signal(number, signal.SIG_DFL)
