"""How often does a lock run? After a plain solve, after `--prove` with the measured rules off, and with uv."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from measuring import LOCKGEN
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from lockgen.edit.folder.dating import day_of, index_listings
from lockgen.host.probe import probe_host
from lockgen.spec.model import Spec


def call(folder: Path, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def outcome(done: subprocess.CompletedProcess[str]) -> str:
    return f"fails ({(done.stderr.strip().splitlines() or [''])[-1][:100]})" if done.returncode else "runs"


def write_spec(folder: Path, needs: list[str], tables: str = "", keys: str = "", python: str = "3.11") -> None:
    entries = "".join(
        f'"{need.name}" = {{ version = "{need.specifier or "*"}", extras = {sorted(need.extras)}{keys} }}\n'
        for need in map(Requirement, needs)
    )
    head = f'python = "{python}"\n[targets.{probe_host().platform}]\n'
    (folder / "env.toml").write_text(f"{head}[{'' if keys else 'pypi-'}dependencies]\n{entries}{tables}")


def plain(folder: Path, needs: list[str], program: str, python: str = "3.11") -> str:
    write_spec(folder, needs, python=python)
    solved = call(folder, LOCKGEN, "solve", "env.toml")
    if solved.returncode:
        return "no lock"
    ran = outcome(call(folder, LOCKGEN, "run", "env.toml", "--", "python", "-c", program))
    return ran + (", with a warning" if "--prove" in solved.stderr else "" if ran == "runs" else ", in silence")


def write_spec_to_prove(folder: Path, needs: list[str], program: str) -> None:
    write_spec(folder, needs, f'[rules]\noff = ["measured-*"]\n[verify]\nmine = {{ python = {json.dumps(program)} }}\n')


def prove(folder: Path, needs: list[str], program: str) -> str:
    write_spec_to_prove(folder, needs, program)
    started = time.monotonic()
    solved = call(folder, LOCKGEN, "solve", "env.toml", "--prove", "--json")
    seconds = time.monotonic() - started
    if solved.returncode:
        return f"no lock, after {seconds:.0f} s ({json.loads(solved.stdout)['errors'][0]['message']})"
    proof = json.loads(solved.stdout)["proof"]
    ran = outcome(call(folder, LOCKGEN, "run", "env.toml", "--", "python", "-c", program))
    held = ", ".join(mend["requirement"] for mend in proof["mends"]) or "nothing"
    return f"{ran}, after {proof['trials']} trials and {seconds:.0f} s, holding {held}"


def recipe(folder: Path, needs: list[str], program: str) -> str:
    write_spec(folder, needs, keys=', source = "recipe"')
    for command in ("solve", "install"):
        if (done := call(folder, LOCKGEN, command, "--quiet")).returncode:
            return f"{command} fails:\n{done.stderr}"
    return outcome(call(folder, LOCKGEN, "run", "python", "-c", program))


def uv(folder: Path, needs: list[str], program: str, *options: str) -> str:
    call(folder, find_uv_bin(), "venv", f"--python={sys.executable}").check_returncode()
    if call(folder, find_uv_bin(), "pip", "install", "--python=.venv", *options, *needs).returncode:
        return "no lock"
    return outcome(call(folder, ".venv/bin/python", "-c", program))


def uv_on_the_day(folder: Path, needs: list[str], program: str) -> str:
    """Run uv with `--exclude-newer` at the end of the day on which the first requirement's release came out."""
    need = Requirement(needs[0])
    releases = index_listings(Spec.default(), [canonicalize_name(need.name)], offline=False).popitem()[1]
    release = next(release for release in releases if need.specifier.contains(release.version, prereleases=False))
    return uv(folder, needs, program, f"--exclude-newer={day_of(release.first_upload)}T23:59:59Z")


def main() -> None:
    ways = {"plain": plain, "prove": prove, "uv": uv, "uv-on-the-day": uv_on_the_day, "recipe": recipe}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=Path(__file__).with_name("requests.toml"))
    parser.add_argument("--only", choices=ways, action="append")
    parser.add_argument("--matching", default="", help="only the requests with this text")
    arguments = parser.parse_args()
    requests = tomllib.loads(arguments.file.read_text())
    cases = [case for case in requests["case"] if arguments.matching in " ".join(case["needs"])]
    for way in arguments.only or requests.get("ways", ["plain", "prove", "uv"]):
        running = 0
        for case in cases:
            folder = Path(tempfile.mkdtemp())
            python = [case["python"]] if way == "plain" and "python" in case else []
            result = ways[way](folder, case["needs"], requests["programs"][case["program"]], *python)
            shutil.rmtree(folder)
            running += result.startswith("runs")
            print(f"{way}: {' '.join(case['needs'])}: {result}", flush=True)
        print(f"{way}: {running} of {len(cases)} run", flush=True)


if __name__ == "__main__":
    main()
