"""Time and memory of a solve at two sizes, ten times apart, on a generated channel and index."""

from __future__ import annotations

import hashlib
import json
import random
import sys
import tempfile
from pathlib import Path

from measuring import LOCKGEN, Job, medians

import lockgen

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.world import World

BUILDS_OF_A_NAME = 40
WHEELS_OF_A_PROJECT = 5


def needs(at: int, count: int, chance: random.Random) -> list[int]:
    """A tree that reaches every package, with a few more edges across it."""
    children = [child for child in (3 * at + 1, 3 * at + 2, 3 * at + 3) if child < count]
    return [*children, *(chance.randrange(at + 1, count) for _ in range(2 if at + 1 < count else 0))]


def write_channel(world: World, locked: int, records: int, chance: random.Random) -> None:
    """Only `locked` names are reached. No archive is written: lockgen reads none for a package without Python."""
    with (world.served / "large/noarch/repodata.json").open("w") as file:
        file.write('{"info": {"subdir": "noarch"}, "packages": {}, "packages.conda": {')
        for at in range(records // BUILDS_OF_A_NAME):
            depends = [f"lib{number} >=1" for number in needs(at, locked, chance)] if at < locked else ["lib0 >=1"]
            for version in range(1, BUILDS_OF_A_NAME + 1):
                name = f"lib{at}-{version}-0.conda"
                digest = hashlib.sha256(name.encode()).hexdigest()
                record = {"name": f"lib{at}", "version": str(version), "build": "0", "build_number": 0, "size": 1}
                record |= {"depends": depends, "md5": digest[:32], "sha256": digest, "subdir": "noarch"}
                file.write(f'{"," if at or version > 1 else ""}"{name}": {json.dumps(record)}\n')
        file.write("}}")


def measure(locked: int, records: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        world, chance = World(Path(scratch)), random.Random(0)
        world.pythons()
        world.put("large/noarch/repodata.json", b"")
        write_channel(world, locked // 2, records, chance)
        for at in range(locked // 2):
            requires = [f"project{number}>=1" for number in needs(at, locked // 2, chance)]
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


if __name__ == "__main__":
    measure(100, 100_000)
    measure(1_000, 1_000_000)
