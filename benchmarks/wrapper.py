"""Measures the wrapper: the time from a bare machine to a running lockgen, and what the script adds to a later start.

    .venv/bin/python benchmarks/wrapper.py [--cold-rounds N] [--warm-rounds N]

A cold start downloads about 140 MB, so it depends on the network as much as on the machine.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path

from measuring import LOCKGEN, Job, medians, run

from lockgen.host.probe import probe_host


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cold-rounds", type=int, default=3)
    parser.add_argument("--warm-rounds", type=int, default=101)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, cache = Path(name), Path(name, "cache")
        (folder / "env.toml").write_text(f'python = "3.12"\n[targets.{probe_host().platform}]\n')
        run(Job([[LOCKGEN, "wrapper"]], folder))
        variables = {"LOCKGEN_CACHE_DIR": str(cache)}
        # This command does the least, so the script's share of the time is easiest to see.
        wrapped = ["./lockgenw", "cache", "dir"]
        cold = Job([wrapped], folder, variables, reset=lambda: shutil.rmtree(cache, ignore_errors=True))
        first = medians({"first": cold}, arguments.cold_rounds)["first"]
        (python,) = cache.glob("wrapper/*/env/bin/python")
        direct = [str(python), "-I", "-m", "lockgen", *wrapped[1:]]
        jobs = {"wrapped": Job([wrapped], folder, variables), "direct": Job([direct], folder, variables)}
        later = {name: cost.seconds * 1000 for name, cost in medians(jobs, arguments.warm_rounds).items()}
    print(f"first start, with an empty cache: {first.seconds:.1f} s")
    print(f"later start: {later['wrapped']:.1f} ms, against {later['direct']:.1f} ms without the script")
    print(f"the script adds {later['wrapped'] - later['direct']:.1f} ms")


if __name__ == "__main__":
    main()
