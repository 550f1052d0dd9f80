"""rattler-build in a process of its own, where it can be killed and its crash is only a failed build."""

from __future__ import annotations

import json
import os
import sys
import warnings


def main(options: str) -> int:
    from rattler_build import build_recipes

    # Its successor solves a cross-build's host environment for the wrong platform.
    warnings.simplefilter("ignore", DeprecationWarning)
    try:
        build_recipes(**json.loads(options))
    except Exception as error:  # The library's errors have no common base.
        print(f"rattler-build: {error}", flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main(sys.argv[1]))
