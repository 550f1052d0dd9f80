"""The example specs."""

from pathlib import Path

import lockgen

ENVIRONMENTS = Path(__file__).parents[2] / "environments"


def training_step(name):
    """Python's arguments for the spec's first check."""
    return lockgen.load_spec(ENVIRONMENTS / f"{name}.toml").targets[0].checks[0].command[1:]
