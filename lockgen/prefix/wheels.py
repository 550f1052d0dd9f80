"""Reading what a wheel holds, and installing wheels with uv."""

from __future__ import annotations

import base64
import contextlib
import csv
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from lockgen.base.errors import CheckError, InputError, Problem, SystemFault
from lockgen.base.process import run_process
from lockgen.lock.model import LockedTarget
from lockgen.net.cache import cache_dir, is_read_only
from lockgen.prefix.claims import Artifact, Claim, entry_point_claim, member_path

_HIDDEN = ("UV_", "PIP_", "PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX")
_SYSTEM_CAUSES = ("No space left", "quota exceeded", "Permission denied", "Read-only file system", "File too large")
_LINES_SHOWN = 25


def run_uv(
    arguments: Sequence[str | Path],
    failure: Problem,
    *,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    holding: Collection[int] = (),
) -> None:
    """`holding` are locked files that uv inherits, so that they stay locked if it outlives a killed lockgen."""
    from uv import find_uv_bin

    environment = {name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN)}
    cache = cache_dir() / "uv"
    is_writable = not is_read_only(cache_dir())
    if is_writable:
        cache.mkdir(parents=True, exist_ok=True)
    done = run_process(
        [
            find_uv_bin(),
            "--no-config",
            "--offline",
            "--color=never",
            f"--cache-dir={cache}" if is_writable else "--no-cache",
            *arguments,
        ],
        stdin=(stdin or "").encode(),
        merge_stderr=True,
        # setuptools calls pip for what `setup_requires` lacks.
        variables={**environment, "UV_PYTHON_DOWNLOADS": "never", "PIP_NO_INDEX": "1", **(variables or {})},
        folder=cache.parent,  # Away from the project, whose .python-version or .venv uv would heed.
        inherited_files=holding,
    )
    printed = done.stdout.decode(errors="replace")
    if done.returncode:
        said = [line for line in printed.splitlines() if line.strip()][-_LINES_SHOWN:]
        if done.returncode < 0 or any(cause in printed for cause in _SYSTEM_CAUSES):
            raise SystemFault([Problem(failure.message, tuple(said or [f"uv got signal {-done.returncode}"]))])
        raise CheckError([Problem(failure.message, tuple(said), failure.hints)])


def wheel_claims(wheel: Path, site: str) -> dict[str, Claim]:
    try:
        name = parse_wheel_filename(wheel.name)[0]
        with zipfile.ZipFile(wheel) as archive:
            members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
            records = [path for path in members if re.fullmatch(r"[^/]+\.dist-info/RECORD", path)]
            if len(records) != 1:
                raise ValueError("it must have one .dist-info folder with a RECORD")
            hashes = record_hashes(archive.read(records[0]).decode().splitlines())
            entry_points = records[0].removesuffix("RECORD") + "entry_points.txt"
            scripts = _scripts(archive.read(entry_points).decode()) if entry_points in members else []
    except (InvalidWheelFilename, zipfile.BadZipFile, zlib.error, csv.Error, ValueError) as error:
        raise InputError(f"{wheel.name} is not a wheel: {error}") from error
    python = site.split("/")[1]
    places = {"purelib": site, "platlib": site, "scripts": "bin", "data": ".", "headers": f"include/{python}/{name}"}
    claims = {}
    for path, member in members.items():
        inside = member_path(path, wheel)
        data = re.fullmatch(rf"[^/]+\.data/({'|'.join(places)})/(.+)", inside)
        place, rest = (places[data[1]], data[2]) if data else (site, inside)
        # The installer rewrites the first line of a script, and the RECORD.
        is_copied = place == site and path != records[0]
        claims[f"{place}/{rest}".removeprefix("./")] = Claim(
            hashes.get(path), *((member.file_size, member.CRC) if is_copied else ())
        )
    return {**claims, **dict(entry_point_claim(line, wheel) for line in scripts)}


def record_hashes(lines: Iterable[str]) -> dict[str, str]:
    rows = (row for row in csv.reader(lines) if len(row) > 1 and row[1].startswith("sha256="))
    return {row[0]: base64.urlsafe_b64decode(row[1].removeprefix("sha256=") + "==").hex() for row in rows}


def _scripts(entry_points: str) -> list[str]:
    lines, section = [], ""
    for line in map(str.strip, entry_points.splitlines()):
        if line.startswith("["):
            section = line
        elif "=" in line and not line.startswith(("#", ";")) and section in ("[console_scripts]", "[gui_scripts]"):
            lines.append(line)
    return lines


def into_python(python: Path) -> list[str]:
    """The options that make uv install for an interpreter that runs here."""
    return [f"--python={python}"]


def into_foreign(site: Path, locked: LockedTarget) -> list[str]:
    """The options that make uv fill a site-packages without running its interpreter."""
    target = locked.target
    system = "apple-darwin" if target.system == "Darwin" else "manylinux_2_40"
    return [
        *into_python(Path(sys.executable)),
        f"--target={site}",
        f"--python-version={locked.python}",
        f"--python-platform={target.machine.replace('arm64', 'aarch64')}-{system}",
    ]


def install_wheels(
    wheels: Iterable[tuple[Path, str]], destination: Sequence[str], failure: Problem, holding: Collection[int] = ()
) -> None:
    """Install these files, each with its SHA-256, and nothing else."""
    lines = []
    for wheel, sha256 in wheels:
        name, version, _, _ = parse_wheel_filename(wheel.name)
        # By name rather than by path, or `pip freeze` would list paths in the cache.
        lines += [f"--find-links {wheel.parent.as_uri()}", f"{name}=={version} --hash=sha256:{sha256}"]
    if lines:
        options = ["--no-index", "--no-deps", "--no-build", "--require-hashes", "--quiet", "--requirements=-"]
        # uv falls back on hard links where the file system cannot clone.
        options.append("--link-mode=clone")
        run_uv(
            ["pip", "install", *options, *destination],
            failure,
            stdin="\n".join(lines),
            # Read only for a foreign macOS, where the lock has already settled which wheels fit.
            variables={"MACOSX_DEPLOYMENT_TARGET": "99.0"},
            holding=holding,
        )


def unpack_ahead(wheels: Iterable[Artifact], locked: LockedTarget) -> None:
    """Get new wheels into uv's cache, by installing them into a scratch folder.

    Unpacking then overlaps with other downloads, and a full disk shows before the prefix is touched.
    """
    fresh = {wheel.file.with_name(".uv-has-it"): (wheel.file, wheel.sha256) for wheel in wheels}
    fresh = {marker: wheel for marker, wheel in fresh.items() if not marker.exists()}
    if not fresh or is_read_only(cache_dir()):
        return
    failure = Problem(f"wheels cannot be unpacked in {cache_dir()}")
    # Whether a wheel fits is for the target's own Python to say, later.
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=cache_dir()) as scratch, contextlib.suppress(CheckError):
        install_wheels(fresh.values(), into_foreign(Path(scratch), locked), failure)
        for marker in fresh:
            marker.touch()


def forget_unpacked(names: Iterable[str]) -> None:
    """Make uv unpack these distributions afresh."""
    run_uv(["cache", "clean", "--quiet", "--", *names], Problem("damaged wheels cannot be dropped from the cache"))
