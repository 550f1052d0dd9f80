"""How many cloned research repositories run their check after `lockgen import .`, and how many do with uv?"""

import argparse
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from measuring import LOCKGEN
from uv import find_uv_bin

from lockgen.base.files import read_text
from lockgen.host.probe import probe_host

WAYS = ("plain", "prove", "all-targets", "uv", "uv-dated")


class Failed(Exception):
    """A step failed. The text names the step and gives the last line that it printed."""


class Trial:
    """One fresh clone of one repository."""

    def __init__(self, repository: dict, parent: Path, clone_from: str, log: Path | None) -> None:
        owner, name = repository["name"].split("/")
        self.repository, self.folder, self.log = repository, parent / name, log
        self.check = shlex.split(repository["check"])
        self.seconds = 0.0
        address = clone_from.format(owner=owner, name=name)
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", address, self.folder], check=True)
        # A mirror may lack large data files, which makes git complain although the code is there.
        subprocess.run(["git", "checkout", "--quiet", repository["commit"]], cwd=self.folder, capture_output=True)
        # For every tool, the lists lose git hosts and further indexes and channels, so that two registries suffice.
        for file in (*self.folder.rglob("*requirements*.txt"), *self.folder.rglob("*.y*ml")):
            text = read_text(file)
            if file.suffix == ".txt" or "dependencies:" in text:
                text = re.sub(r"(?m)^channels:.*(\n *-.*)*", "channels: [conda-forge]", text)
                file.write_text(re.sub(r"(?m)^[^#\n]*(git\+|https?://).*", "", text))

    def step(self, label: str, *command: str) -> None:
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if self.log:
            with self.log.open("a") as log:
                log.write(f"$ {shlex.join(command)}\n{done.stdout}{done.stderr}\n")
        if done.returncode:
            lines = done.stderr.strip().splitlines() or [""]
            cause = next((line for line in lines if line.startswith("error:")), lines[-1])
            raise Failed(f"{label} fails: {cause[:160]}")

    def with_lockgen(self, way: str) -> str:
        options = [] if way == "all-targets" else ["--platform", probe_host().platform]
        options += ["--prove", "--check", self.repository["check"]] if way == "prove" else []
        started = time.monotonic()
        try:
            self.step("import", LOCKGEN, "import", ".", "--output", "revived.toml", *options)
        finally:
            self.seconds = time.monotonic() - started
        self.step("the spec", "cat", "revived.toml")
        # uv gets no extras either, and the groups of examples can add gigabytes.
        self.step("the check", LOCKGEN, "run", "revived.toml", "--no-groups", "--", *self.check)
        spec = tomllib.loads((self.folder / "revived.toml").read_text())
        if way == "all-targets" and len(spec["targets"]) < 3:
            raise Failed(f"it runs, but locks only for {', '.join(spec['targets'])}")
        return f"runs, as of {spec.get('as-of', 'today')} on Python {spec['python']}"

    def with_uv(self, way: str) -> str:
        """Install what the repository declares, as its README would have a user do."""
        declared = ["-r", "requirements.txt"] if (self.folder / "requirements.txt").is_file() else []
        if not declared and any((self.folder / name).is_file() for name in ("setup.py", "pyproject.toml")):
            declared = ["-e", "."]
        if not declared:
            raise Failed("it declares nothing that uv reads")
        dated = [f"--exclude-newer={self.repository['date']}"] if way == "uv-dated" else []
        self.step("venv", find_uv_bin(), "venv", f"--python={sys.executable}")
        self.step("install", find_uv_bin(), "pip", "install", "--python=.venv", *declared, *dated)
        self.step("the check", str(self.folder / ".venv/bin/python"), *self.check[1:])
        return "runs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=Path(__file__).with_name("repositories.toml"))
    parser.add_argument("--only", choices=WAYS, action="append")
    parser.add_argument("--matching", default="", help="only the repositories whose name matches this pattern")
    parser.add_argument("--clone-from", default="https://github.com/{owner}/{name}", help="default: %(default)s")
    parser.add_argument("--logs", type=Path, help="a folder in which to keep all that the commands print")
    arguments = parser.parse_args()
    everything = tomllib.loads(arguments.file.read_text())["repo"]
    repositories = [repository for repository in everything if re.search(arguments.matching, repository["name"])]
    for way in arguments.only or WAYS:
        running, times = 0, []
        for repository in repositories:
            log = arguments.logs and arguments.logs / f"{repository['name'].replace('/', '-')}.{way}.log"
            with tempfile.TemporaryDirectory() as parent:
                trial = Trial(repository, Path(parent), arguments.clone_from, log)
                try:
                    result = trial.with_uv(way) if way.startswith("uv") else trial.with_lockgen(way)
                    running += 1
                except Failed as failure:
                    result = str(failure)
            times.append(trial.seconds)
            took = f" (the import took {trial.seconds:.0f} s)" if trial.seconds else ""
            print(f"{way}: {repository['name']}: {result}{took}", flush=True)
        median = f"; the median import took {statistics.median(times):.0f} s" if any(times) else ""
        print(f"{way}: {running} of {len(repositories)} run{median}", flush=True)


if __name__ == "__main__":
    main()
