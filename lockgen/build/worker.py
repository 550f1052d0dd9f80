"""This script runs rattler-build in a process of its own, so that it can be killed and a crash only fails the build."""

from __future__ import annotations

import json
import os
import sys
import warnings


def main(options: str) -> int:
    """Build with the keyword arguments in the JSON text `options`, and return the exit status."""
    from rattler_build import build_recipes

    # This function is deprecated, but its successor solves a cross-build's host environment for the wrong platform.
    warnings.simplefilter("ignore", DeprecationWarning)
    try:
        build_recipes(**json.loads(options))
    except Exception as error:  # The library's errors have no common base.
        print(f"rattler-build: {error}", flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main(sys.argv[1]))
