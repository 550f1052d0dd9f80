"""Running one of the spec's `[verify]` checks."""

from __future__ import annotations

from pathlib import Path

from lockgen.prefix.result import Result
from lockgen.prefix.runner import NotRunnable, Runner
from lockgen.spec.model import Check

# Plain `python -c` keeps no source, which tracebacks want, and which chex, numba and TensorFlow read through inspect.
_WITH_SOURCE = """
def __lockgen_compile():
    import linecache, sys, traceback
    source, name = sys.argv.pop(), sys.argv.pop()
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    sys.excepthook = lambda kind, error, frames: traceback.print_exception(kind, error, frames.tb_next)
    return compile(source, name, "exec")
exec(__lockgen_compile())
"""


def run_check(check: Check, runner: Runner, spec_folder: Path) -> Result:
    name, command = f"verify.{check.name}", check.command
    if len(command) == 3 and command[:2] == ("python", "-c"):
        command = ("python", "-c", _WITH_SOURCE, f"<{name}>", command[2])
    try:
        outcome = runner.run(command, spec_folder)
    except NotRunnable as reason:
        return Result(name, "skipped", str(reason))
    return outcome.result(name, "exited with 0", [f"this check is at {check.origin}"])
