"""lockgen beside pixi, uv, micromamba, conda-lock and pip-tools, on the public registries."""

from __future__ import annotations

import argparse
import hashlib
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from measuring import LOCKGEN, UV_PLATFORMS, Cost, Job, medians, run
from replay import Replay
from uv import find_uv_bin

from lockgen import read_lock
from lockgen.base.settings import certificate_file
from lockgen.host.probe import probe_host
from lockgen.sources.pypi.indexes import default_index

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.packages import conda_archive, core_metadata
from support.world import World

STACK = {"trax": "==1.4.1", "chex": "*", "h5py": "*"}
BACKTRACKING = {"boto3": "*", "urllib3": "<1.25.4"}
AIRFLOW = {"apache-airflow": "*"}
SMALL = {"chex": "*", "h5py": "*"}


def remove(*paths: Path) -> Callable[[], None]:
    def reset() -> None:
        for path in paths:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)

    return reset


class Project:
    """One set of packages, written out for every tool."""

    def __init__(self, folder: Path, packages: dict[str, str], tools: Path, replay: Replay | None = None) -> None:
        self.folder, self._tools = folder, tools
        folder.mkdir()
        channels = f'channels = ["{replay.channel if replay else "conda-forge"}"]\n'
        indexes = f'indexes = ["{replay.index}"]\n' if replay else ""
        index = replay.index if replay else default_index()
        table = "".join(f'{name} = "{bound}"\n' for name, bound in packages.items())
        requirements = [name + bound.strip("*") for name, bound in packages.items()]
        platforms = json.dumps(list(UV_PLATFORMS))
        files = {
            "env.toml": f'python = "3.11"\n{channels}{indexes}[dependencies]\n{table}',
            "requirements.in": "\n".join([f"--index-url {index}", *requirements]),
            # pixi and conda-lock would fetch a name map from a third service. An empty one spares them that.
            "names.json": "{}",
            "pixi.toml": (
                f"[workspace]\n{channels}platforms = {platforms}\n"
                f'conda-pypi-map = {{ "{replay.channel if replay else "conda-forge"}" = "names.json" }}\n'
                f'[pypi-options]\nindex-url = "{index}"\n'
                f'[dependencies]\npython = "3.11.*"\npip = "*"\n[pypi-dependencies]\n{table}'
            ),
            "environment.yml": json.dumps(
                {
                    "channels": ["conda-forge"],
                    "platforms": list(UV_PLATFORMS),
                    "dependencies": ["python=3.11", "pip", {"pip": requirements}],
                }
            ),
        }
        for name, text in files.items():
            (folder / name).write_text(text)

    def _job(self, tool: str, commands: list[list[str]], outputs: list[str], *, cold: bool) -> Job:
        cache = self.folder / f"{tool}-cache"
        names = ("LOCKGEN_CACHE_DIR", "PIXI_CACHE_DIR", "UV_CACHE_DIR", "MAMBA_ROOT_PREFIX", "XDG_CACHE_HOME")
        variables = dict.fromkeys(names, str(cache))
        if bundle := certificate_file():
            variables.update(MAMBA_SSL_VERIFY=bundle, PIXI_TLS_ROOT_CERTS="native")
        doomed = [*(self.folder / output for output in outputs), *([cache] if cold else [])]
        return Job(commands, self.folder, variables, remove(*doomed))

    def lockgen(self, *, cold: bool) -> Job:
        command = [LOCKGEN, "solve", "env.toml", *([] if cold else ["--offline"])]
        return self._job("lockgen", [command], ["env.conda-lock.yml"], cold=cold)

    def pixi(self) -> Job:
        return self._job("pixi", [[str(self._tools / "bin/pixi"), "lock"]], ["pixi.lock", ".pixi"], cold=True)

    def uv(self, *, cold: bool) -> Job:
        base = [
            find_uv_bin(),
            "pip",
            "compile",
            "requirements.in",
            "--python-version=3.11",
            f"--python={sys.executable}",
        ]
        commands = [
            [*base, f"--python-platform={platform}", *([] if cold else ["--offline"])]
            for platform in UV_PLATFORMS.values()
        ]
        return self._job("uv", commands, [], cold=cold)

    def conda_lock(self) -> Job:
        command = [sys.executable, "-m", "conda_lock", "lock", "--file=environment.yml", "--conda", self._micromamba]
        command.append(f"--pypi_to_conda_lookup_file={(self.folder / 'names.json').as_uri()}")
        return self._job("conda-lock", [command], ["conda-lock.yml"], cold=True)

    def pip_tools(self) -> Job:
        command = [sys.executable, "-m", "piptools", "compile", "requirements.in"]
        return self._job("pip-tools", [command], ["requirements.txt"], cold=True)

    @property
    def _micromamba(self) -> str:
        return str(self._tools / "bin/micromamba")

    def installs(self) -> dict[str, Job]:
        ours = [LOCKGEN, "install", "env.toml", "--prefix=ours"]
        theirs = [
            self._micromamba,
            "create",
            "--yes",
            f"--prefix={self.folder / 'theirs'}",
            "--file=env.conda-lock.yml",
        ]
        return {
            "lockgen": self._job("lockgen", [ours], ["ours"], cold=False),
            "micromamba": self._job("micromamba", [theirs], ["theirs"], cold=False),
        }


def compare(title: str, jobs: dict[str, Job], rounds: int) -> dict[str, Cost]:
    costs = medians(jobs, rounds)
    ours = costs["lockgen"]
    peers = (
        f"{name} {cost} (lockgen takes {ours.seconds / cost.seconds:.2f}x)"
        for name, cost in costs.items()
        if cost is not ours
    )
    print(f"{title}: lockgen {ours}; {'; '.join(peers)}", flush=True)
    return costs


def again(job: Job, *command: str) -> Job:
    """Another command on what the job left behind."""
    return replace(job, commands=[list(command)], reset=lambda: None)


def stack(work: Path, tools: Path, rounds: int) -> None:
    project = Project(work / "stack", STACK, tools)
    ours, pixi = project.lockgen(cold=True), project.pixi()
    compare("stack, empty caches", {"lockgen": ours, "pixi": pixi, "uv": project.uv(cold=True)}, rounds)
    floor = [sys.executable, str(Path(__file__).with_name("floor.py"))]
    conda = (
        f"{locked.target.platform}={','.join(package.name for package in locked.packages if package.kind == 'conda')}"
        for locked in read_lock(project.folder / "env.conda-lock.yml").targets
    )
    offline = {"lockgen": project.lockgen(cold=False), "uv": project.uv(cold=False)}
    compare("stack, offline", {**offline, "floor": again(ours, *floor, *conda)}, rounds * 2 + 1)
    checks = {"lockgen": again(ours, LOCKGEN, "check", "env.toml"), "pixi": again(pixi, *pixi.commands[0], "--check")}
    compare("check", {**checks, "floor": again(ours, *floor)}, rounds * 4 + 1)
    unchanged = {"lockgen": again(ours, *ours.commands[0]), "pixi": again(pixi, *pixi.commands[0])}
    compare("solve, nothing to do", unchanged, rounds * 4 + 1)
    runs = {
        "lockgen": again(ours, LOCKGEN, "run", "--", "true"),
        "pixi": again(pixi, str(tools / "bin/pixi"), "run", "true"),
    }
    for job in runs.values():
        run(job)
    compare("run", runs, rounds * 4 + 1)


def distant(work: Path, tools: Path, rounds: int) -> None:
    replay = Replay(work / "nothing")
    project = Project(work / "distant", STACK, tools, replay)
    jobs = {"lockgen": project.lockgen(cold=True), "pixi": project.pixi(), "uv": project.uv(cold=True)}
    medians(jobs, 1)
    replay.delay = 0.05
    near = compare("stack, empty caches, 50 ms away", jobs, rounds)
    replay.delay = 0.3
    # What a longer delay adds is the requests that had to wait for each other.
    trips = (f"{name} {(cost.seconds - near[name].seconds) / 0.25:.0f}" for name, cost in medians(jobs, 1).items())
    print(f"round trips on the critical path: {', '.join(trips)}", flush=True)
    replay.close()


def lockstep(work: Path, tools: Path, rounds: int) -> None:
    """The shape of conda's boto3 and botocore under an aiobotocore wheel. micromamba is told the wheel's cap."""
    (work / "lockstep").mkdir()
    world, records = World(work / "lockstep"), {}
    for minor in range(2000):
        for name, depends in (("core", []), ("sdk", [f"core >=1.{minor}.0,<1.{minor + 1}.0"])):
            record = {"name": name, "version": f"1.{minor}.0", "build": "0", "build_number": 0, "subdir": "noarch"}
            record.update(noarch="python", depends=["python", *depends])
            metadata = {f"site-packages/{name}-1.{minor}.0.dist-info/METADATA": core_metadata(name, f"1.{minor}.0")}
            data = conda_archive(record, metadata)
            world.put(f"steps/noarch/{name}-1.{minor}.0-0.conda", data)
            hashes = {key: hashlib.new(key, data).hexdigest() for key in ("md5", "sha256")}
            records[f"{name}-1.{minor}.0-0.conda"] = {**record, **hashes, "size": len(data)}
    world.put("steps/noarch/repodata.json", json.dumps({"packages": {}, "packages.conda": records}).encode())
    world.pypi("capping 1.0", requires="core<1.1750")
    world.spec(
        f'channels = ["@/steps", "conda-forge"]\n[targets.{probe_host().platform}]\n'
        '[conda-dependencies]\nsdk = "*"\n[pypi-dependencies]\ncapping = "*"'
    )
    variables = dict.fromkeys(("LOCKGEN_CACHE_DIR", "MAMBA_ROOT_PREFIX"), str(work / "lockstep/cache"))
    variables.update({"MAMBA_SSL_VERIFY": bundle} if (bundle := certificate_file()) else {})
    theirs = [str(tools / "bin/micromamba"), "create", "--name=x", "--dry-run", f"--channel={world.server.url}/steps"]
    theirs += ["--channel=conda-forge", "python=3.11", "pip", "sdk", "core<1.1750"]

    def jobs(*flags: str) -> dict[str, Job]:
        commands = {"lockgen": [LOCKGEN, "solve"], "micromamba": theirs}
        reset = remove(world.lock_path)
        return {name: Job([[*words, *flags]], world.project, variables, reset) for name, words in commands.items()}

    medians(jobs(), 1)
    compare("a wheel caps a conda package, offline", jobs("--offline"), rounds)
    world.server.close()


def airflow(work: Path, tools: Path, rounds: int) -> None:
    project = Project(work / "airflow", AIRFLOW, tools)
    compare("airflow, empty caches", {"lockgen": project.lockgen(cold=True), "uv": project.uv(cold=True)}, 1)
    compare("airflow, offline", {"lockgen": project.lockgen(cold=False), "uv": project.uv(cold=False)}, rounds)


def backtracking(work: Path, tools: Path, rounds: int) -> None:
    project = Project(work / "backtracking", BACKTRACKING, tools)
    compare("boto3, empty caches", {"lockgen": project.lockgen(cold=True), "uv": project.uv(cold=True)}, 1)
    compare("boto3, offline", {"lockgen": project.lockgen(cold=False), "uv": project.uv(cold=False)}, rounds)


def install(work: Path, tools: Path, rounds: int) -> None:
    project = Project(work / "install", SMALL, tools)
    for job in (project.lockgen(cold=True), *project.installs().values()):
        run(job)
    compare("install, warm cache", project.installs(), rounds)


def slow_peers(work: Path, tools: Path, rounds: int) -> None:
    project = Project(work / "slow", STACK, tools)
    jobs = {"lockgen": project.lockgen(cold=True), "conda-lock": project.conda_lock(), "pip-tools": project.pip_tools()}
    compare("stack, empty caches", jobs, 1)


def main() -> None:
    # The replay comes last: it makes this process large, and that counts towards each child's peak memory.
    functions = (stack, backtracking, lockstep, airflow, install, slow_peers, distant)
    parts = {function.__name__.replace("_", "-"): function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        spec = f'python = "3.11"\n[targets.{probe_host().platform}]\n[conda-dependencies]\npixi = "*"\nmicromamba = "*"'
        (work / "tools.toml").write_text(spec)
        run(Job([[LOCKGEN, "solve", "tools.toml"], [LOCKGEN, "install", "tools.toml", "--prefix=tools"]], work))
        for name in arguments.only or parts:
            parts[name](work, work / "tools", arguments.rounds)


if __name__ == "__main__":
    main()
