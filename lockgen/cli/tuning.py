"""Settings for the whole process, which the command may change and the library may not."""

from __future__ import annotations

import gc
import sys

_M_ARENA_MAX = -8


def tune_for_solving() -> None:
    # A solve makes millions of objects and next to no garbage, so frequent collections are wasted.
    gc.set_threshold(1_000_000, 20, 20)
    if sys.platform == "linux":
        import ctypes

        # glibc gives threads heaps of their own, which keep what one fetch freed from the next.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)
