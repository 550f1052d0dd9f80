"""How long does `--prove` take to repair ten requests with the measured rules off, beside another lockgen?

    python benchmarks/repairs.py --beside OTHER_CHECKOUT/.venv/bin/lockgen

The two take turns. Each repairs every request once before it is timed, so that both find their packages cached.
"""

import argparse
import json
import os
import resource
import statistics
import tempfile
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

from measuring import LOCKGEN
from runs import call, write_spec_to_prove

REQUESTS = (
    *("chex==0.1.82", "optax==0.2.2", "flax==0.10.2", "jaxopt==0.8.1", "jaxtyping==0.2.19"),
    *("statsmodels==0.14.0", "typer==0.9.0", "openai==1.40.0", "flask-sqlalchemy==2.5.1", "imbalanced-learn==0.11.0"),
)


class Repair(NamedTuple):
    seconds: float
    cpu_seconds: float
    outcome: str


def cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def repair(lockgen: str, needs: list[str], program: str) -> Repair:
    with tempfile.TemporaryDirectory() as folder:
        write_spec_to_prove(Path(folder), needs, program)
        started, cpu_before = time.monotonic(), cpu_of_children()
        solved = call(Path(folder), lockgen, "solve", "env.toml", "--prove", "--json")
        seconds, cpu_seconds = time.monotonic() - started, cpu_of_children() - cpu_before
    if solved.returncode:
        return Repair(seconds, cpu_seconds, "no lock")
    proof = json.loads(solved.stdout)["proof"]
    bounds = ", ".join(mend["requirement"] for mend in proof["mends"]) or "nothing"
    return Repair(seconds, cpu_seconds, f"{proof['trials']} trials, {bounds}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--beside", required=True, help="the other lockgen command")
    parser.add_argument("--warm", action="store_true", help="the cache is warm from an earlier run")
    arguments = parser.parse_args()
    if os.environ.get("PYTHONDONTWRITEBYTECODE"):
        print("PYTHONDONTWRITEBYTECODE is set, which slows a lockgen that passes it on to the checks")
    requests = tomllib.loads(Path(__file__).with_name("requests.toml").read_text())
    pairs = []
    for case in (case for case in requests["case"] if case["needs"][0] in REQUESTS):
        for _ in range(1 if arguments.warm else 2):
            program = requests["programs"][case["program"]]
            ours, other = (repair(lockgen, case["needs"], program) for lockgen in (LOCKGEN, arguments.beside))
        pairs.append((ours, other))
        shown = (f"{each.seconds:.1f} s ({each.cpu_seconds:.1f} s of CPU), {each.outcome}" for each in (ours, other))
        print(f"{case['needs'][0]}: {'; the other: '.join(shown)}", flush=True)
    totals = [sum(each.seconds for each in side) for side in zip(*pairs, strict=True)]
    median = statistics.median(ours.seconds / other.seconds for ours, other in pairs)
    print(f"in all: {totals[0]:.0f} s against {totals[1]:.0f} s; the median ratio is {median:.2f}")


if __name__ == "__main__":
    main()
