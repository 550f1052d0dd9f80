"""Measures a solve, and an install of wheels, each at two sizes ten times apart, on generated packages.

python benchmarks/scale.py [solve | install]
"""

from __future__ import annotations

import argparse
import hashlib
import json
import random
import shutil
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from measuring import LOCKGEN, Cost, Job, medians, run

import lockgen
from lockgen.lock.model import LockedPackage
from lockgen.lock.write import write_lock

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.runnable import runnable_python
from support.world import World

BUILDS_OF_A_NAME = 40
WHEELS_OF_A_PROJECT = 5


def dependencies_of(at: int, count: int, chance: random.Random) -> list[int]:
    """Return one package's edges in a tree that reaches every package, with a few more edges across it."""
    children = [child for child in (3 * at + 1, 3 * at + 2, 3 * at + 3) if child < count]
    return [*children, *(chance.randrange(at + 1, count) for _ in range(2 if at + 1 < count else 0))]


def write_channel(world: World, locked: int, records: int, chance: random.Random) -> None:
    """Write a channel of which a solve reaches `locked` names. It has no archives, since a solve reads none here."""
    with (world.served / "large/noarch/repodata.json").open("w") as file:
        file.write('{"info": {"subdir": "noarch"}, "packages": {}, "packages.conda": {')
        for at in range(records // BUILDS_OF_A_NAME):
            depends = (
                [f"lib{number} >=1" for number in dependencies_of(at, locked, chance)] if at < locked else ["lib0 >=1"]
            )
            for version in range(1, BUILDS_OF_A_NAME + 1):
                name = f"lib{at}-{version}-0.conda"
                digest = hashlib.sha256(name.encode()).hexdigest()
                record = {"name": f"lib{at}", "version": str(version), "build": "0", "build_number": 0, "size": 1}
                record |= {"depends": depends, "md5": digest[:32], "sha256": digest, "subdir": "noarch"}
                file.write(f'{"," if at or version > 1 else ""}"{name}": {json.dumps(record)}\n')
        file.write("}}")


def measure_solve(locked: int, records: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        world, chance = World(Path(scratch)), random.Random(0)
        world.pythons()
        world.put("large/noarch/repodata.json", b"")
        write_channel(world, locked // 2, records, chance)
        for at in range(locked // 2):
            requires = [f"project{number}>=1" for number in dependencies_of(at, locked // 2, chance)]
            for version in range(1, WHEELS_OF_A_PROJECT + 1):
                world.pypi(f"project{at} {version}", requires=requires)
        tables = '[dependencies]\nproject0 = "*"\n[conda-dependencies]\nlib0 = "*"\n# default [targets.]'
        world.spec(f'channels = ["@/channel", "{world.served / "large"}"]\n{tables}')
        variables = {"LOCKGEN_CACHE_DIR": f"{scratch}/cache", "NO_PROXY": "127.0.0.1"}
        solve = [LOCKGEN, "solve", "env.toml"]
        cold = medians({"cold": Job([solve], world.project, variables)}, 1)
        warm = medians({"offline": Job([[*solve, "--offline"]], world.project, variables, world.lock_path.unlink)}, 3)
        count = len(lockgen.read_lock(world.lock_path).targets[0].packages)
        print(
            f"{count} packages a target, {records} records: cold {cold['cold']}; offline {warm['offline']}", flush=True
        )
        world.server.close()


def lock_wheels(world: World, count: int, variables: dict[str, str]) -> None:
    """Write a spec that names `count` tiny wheels, and its lock. Only Python is solved for, to save time."""
    world.spec("")
    run(Job([[LOCKGEN, "solve", "env.toml"]], world.project, variables))
    names = sorted(f"project{at}" for at in range(count))
    wheels = []
    for name in names:
        world.pypi(f"{name} 1.0")
        (file,) = world.server.projects["index"][name].values()
        url = f"{world.server.url}/index/files/{file['filename']}"
        wheels.append(LockedPackage(name, "1.0", "pip", url, file["hashes"]["sha256"]))
    world.spec("[pypi-dependencies]\n" + "".join(f'{name} = "*"\n' for name in names))
    lock = lockgen.read_lock(world.lock_path)
    locked = replace(lock.targets[0], packages=(*lock.targets[0].packages, *wheels), requested=tuple(names))
    write_lock(replace(lock, targets=(locked,)), world.lock_path)


def measure_install(wheels: int) -> dict[str, Cost]:
    """Install tiny wheels into a new prefix, first with an empty cache and then with the cache that this filled."""
    with tempfile.TemporaryDirectory() as scratch:
        world = runnable_python(World(Path(scratch)))
        variables = {"LOCKGEN_CACHE_DIR": f"{scratch}/cache", "NO_PROXY": "127.0.0.1"}
        lock_wheels(world, wheels, variables)
        delete_prefix = partial(shutil.rmtree, world.project / ".lockgen", ignore_errors=True)
        install = Job([[LOCKGEN, "install", "env.toml"]], world.project, variables, delete_prefix)
        costs = {**medians({"cold": install}, 1), **medians({"warm": install}, 1)}
        world.server.close()
    for cache, cost in costs.items():
        print(f"{wheels} wheels, {cache} cache: {cost}, {cost.cpu_seconds:.2f} s of CPU", flush=True)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["solve", "install"])
    only = parser.parse_args().only
    if only != "install":
        measure_solve(100, 100_000)
        measure_solve(1_000, 1_000_000)
    if only != "solve":
        small, large = measure_install(300), measure_install(3_000)
        for cache in small:
            wall, cpu = large[cache].seconds / small[cache].seconds, large[cache].cpu_seconds / small[cache].cpu_seconds
            print(f"ten times the wheels, {cache} cache: {wall:.1f} times the time, {cpu:.1f} times the CPU")


if __name__ == "__main__":
    main()
