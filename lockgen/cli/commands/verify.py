"""Check that an environment matches its lock, and that it runs."""

from __future__ import annotations

import argparse
import math
import sys
from dataclasses import fields
from typing import TYPE_CHECKING

from lockgen.base.errors import CheckError, Problem
from lockgen.base.wording import counted
from lockgen.cli import installing, output
from lockgen.cli.bars import bars
from lockgen.cli.choosing import chosen_source
from lockgen.cli.process import unwinding_on_signals
from lockgen.prefix.result import as_json

if TYPE_CHECKING:
    from lockgen.verify.verification import Verification

_MOST_DETAILS = 20
_MODES = {"native": "", "emulated": " under qemu", "static": " statically"}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options to its parser."""
    installing.add_place_options(parser, "the target to check; one for another platform runs only with --emulate")
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--emulate", action="store_true", help="run a linux-aarch64 target under qemu, which is downloaded"
    )
    how.add_argument("--static", action="store_true", help="run nothing in the environment")
    parser.add_argument(
        "--skip",
        metavar="PATTERN",
        action="append",
        default=[],
        help="leave out the checks of these names, such as 'verify.*' for all of yours (repeatable)",
    )
    parser.add_argument("--skip-gpu", action="store_true", help="keep JAX on the CPU, and do not require a GPU")
    parser.add_argument(
        "--timeout", metavar="S", type=seconds, default=900, help="seconds allowed for each command (default: 900)"
    )
    parser.add_argument("--json", action="store_true", help="print every result as JSON")


def seconds(text: str) -> float:
    """Parse a timeout. argparse shows this function's name when the value is wrong."""
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def run(arguments: argparse.Namespace) -> int:
    """Run the checks, print their results, and return the exit code."""
    from lockgen.verify.verification import Options, verify

    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    with unwinding_on_signals():
        verification = verify(
            chosen_source(arguments.source, arguments.environment), options, fetching=bars, announce=output.status
        )
    if arguments.json:
        results = list(map(as_json, verification.results))
        output.show_json({"ok": verification.passed, **vars(verification), "results": results})
    else:
        rows = [(result.check, result.status, result.summary) for result in verification.results]
        output.show_table(["check", "result", "summary"], rows)
    sys.stdout.flush()
    _show_details(verification)
    return 0 if verification.passed else CheckError.exit_code


def _show_details(verification: Verification) -> None:
    """Print the details of each failure and warning, and then the verdict."""
    for result in verification.results:
        details = result.details[:_MOST_DETAILS]
        if len(result.details) > _MOST_DETAILS:
            details += (f"and {len(result.details) - _MOST_DETAILS} more, which --json lists",)
        if result.status == "failed":
            output.show_problems([Problem(f"{result.check}: {result.summary}", details, result.hints)])
        elif result.status == "warning":
            for line in details:
                output.remark("warning", line)
            for hint in result.hints:
                output.remark("hint", hint)
    what = verification.target + _MODES[verification.mode]
    failed = sum(result.status == "failed" for result in verification.results)
    if failed:
        output.remark("not verified", f"{what}: {counted(failed, 'check')} failed")
    else:
        output.remark("verified", what)
