"""How long does `solve --upgrade --prove` take on a real project whose upgrade breaks its tests?

Each of the given lockgen commands upgrades a copy of the project. A first round fills the cache, and is not timed.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from measuring import LOCKGEN


def upgrade(command: str, project: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(project, Path(scratch, project.name), symlinks=True)
        started = time.monotonic()
        done = subprocess.run([command, "solve", "--upgrade", "--prove", "--json"], cwd=copy, stdout=subprocess.PIPE)
        seconds, report = time.monotonic() - started, json.loads(done.stdout)
    if done.returncode:
        return f"no lock after {seconds:.0f} s: {report['errors'][-1]['message']}"
    held = ", ".join(sorted(mend["requirement"] for mend in report["proof"]["mends"]))
    return f"{seconds:.0f} s and {report['proof']['trials']} trials, holding {held}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, help="a folder with a spec that has a check, and its lock")
    parser.add_argument("commands", nargs="*", default=[str(LOCKGEN)], help="the lockgen commands to compare")
    arguments = parser.parse_args()
    upgrade(arguments.commands[0], arguments.project.resolve())
    for command in arguments.commands:
        print(f"{shlex.quote(command)}: {upgrade(command, arguments.project.resolve())}", flush=True)


if __name__ == "__main__":
    main()
