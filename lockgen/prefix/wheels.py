"""Reads what a wheel holds, and runs uv to install wheels."""

from __future__ import annotations

import contextlib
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
from lockgen.base.secrets import variables_without_secrets
from lockgen.lock.model import LockedTarget
from lockgen.net.cache import cache_dir, is_read_only
from lockgen.prefix.claims import Artifact, Claim, entry_point_claim, member_path, parse_record

# uv does not see the variables that begin with these, so that the user's settings cannot change what is installed.
_HIDDEN_VARIABLES = ("UV_", "PIP_", "PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX")
_SYSTEM_CAUSES = ("No space left", "quota exceeded", "Permission denied", "Read-only file system", "File too large")
_LINES_SHOWN = 25
_DATA_MEMBER = re.compile(r"[^/]+\.data/(?P<scheme>purelib|platlib|scripts|data|headers)/(?P<path>.+)")
_RECORD_MEMBER = re.compile(r"[^/]+\.dist-info/RECORD")


def run_uv(
    arguments: Sequence[str | Path],
    failure: Problem,
    *,
    variables: Mapping[str, str] | None = None,
    holding: Collection[int] = (),
    cache: Path | None = None,
) -> None:
    """Run uv with no network and none of the user's settings or secrets. If it fails, raise `failure`.

    `holding` are locked files that uv inherits, so that they stay locked if it outlives a killed lockgen.
    uv keeps its files in a folder of `cache`, which by default is lockgen's cache.
    """
    from uv import find_uv_bin

    inherited = {
        name: value for name, value in variables_without_secrets().items() if not name.startswith(_HIDDEN_VARIABLES)
    }
    cache = cache or cache_dir()
    if is_read_only(cache):
        cache_option = "--no-cache"
    else:
        (cache / "uv").mkdir(parents=True, exist_ok=True)
        cache_option = f"--cache-dir={cache / 'uv'}"
    done = run_process(
        [find_uv_bin(), "--no-config", "--offline", "--color=never", cache_option, *arguments],
        merge_stderr=True,
        # setuptools calls pip for what `setup_requires` lacks.
        variables={**inherited, "UV_PYTHON_DOWNLOADS": "never", "PIP_NO_INDEX": "1", **(variables or {})},
        folder=cache,  # In the project's folder, uv would heed its .python-version or its .venv.
        inherited_files=holding,
    )
    if done.returncode:
        printed = done.stdout.decode(errors="replace")
        lines = [line for line in printed.splitlines() if line.strip()][-_LINES_SHOWN:]
        if done.returncode < 0 or any(cause in printed for cause in _SYSTEM_CAUSES):
            raise SystemFault([Problem(failure.message, tuple(lines or [f"uv got signal {-done.returncode}"]))])
        raise CheckError([Problem(failure.message, tuple(lines), failure.hints)])


def wheel_claims(wheel: Path, site: str) -> dict[str, Claim]:
    """Return the files that a wheel will install, by their paths in a prefix whose site-packages is `site`."""
    try:
        name = parse_wheel_filename(wheel.name)[0]
        with zipfile.ZipFile(wheel) as archive:
            members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
            records = list(filter(_RECORD_MEMBER.fullmatch, members))
            if len(records) != 1:
                raise ValueError("it must have one .dist-info folder with a RECORD")
            hashes = {row.path: row.sha256 for row in parse_record(archive.read(records[0]))}
            entry_points = records[0].removesuffix("RECORD") + "entry_points.txt"
            scripts = _script_lines(archive.read(entry_points).decode()) if entry_points in members else []
    except (InvalidWheelFilename, zipfile.BadZipFile, zlib.error, ValueError, TypeError) as error:
        raise InputError(f"{wheel.name} is not a wheel: {error}") from error
    python = site.split("/")[1]
    folders = {"purelib": site, "platlib": site, "scripts": "bin", "data": ".", "headers": f"include/{python}/{name}"}
    claims = {}
    for member_name, member in members.items():
        folder, path = site, member_path(member_name, wheel)
        data = _DATA_MEMBER.fullmatch(path)
        if data:
            folder, path = folders[data["scheme"]], data["path"]
        # The installer rewrites the first line of a script, and the RECORD.
        if folder == site and member_name != records[0]:
            claim = Claim(hashes.get(member_name), member.file_size, member.CRC)
        else:
            claim = Claim(hashes.get(member_name))
        claims[f"{folder}/{path}".removeprefix("./")] = claim
    claims.update(entry_point_claim(line, wheel) for line in scripts)
    return claims


def _script_lines(entry_points: str) -> list[str]:
    from lockgen.declared.metadata import distribution_of

    points = distribution_of({"entry_points.txt": entry_points}).entry_points
    return [f"{point.name} = {point.value}" for point in points if point.group in ("console_scripts", "gui_scripts")]


def into_python(python: Path) -> list[str]:
    """Return the options that make uv install for an interpreter that runs here."""
    return [f"--python={python}"]


def into_foreign(site: Path, locked: LockedTarget) -> list[str]:
    """Return the options that make uv fill a site-packages folder without running the target's interpreter."""
    target = locked.target
    system = "apple-darwin" if target.system == "Darwin" else "manylinux_2_40"
    return [
        *into_python(Path(sys.executable)),
        f"--target={site}",
        f"--python-version={locked.python}",
        f"--python-platform={target.machine.replace('arm64', 'aarch64')}-{system}",
    ]


def install_wheels(
    wheels: Collection[tuple[Path, str]],
    destination: Sequence[str],
    failure: Problem,
    holding: Collection[int] = (),
    cache: Path | None = None,
) -> None:
    """Install these files, each given with its SHA-256, and nothing else. See `run_uv` for the last arguments."""
    if not wheels:
        return
    # uv falls back on hard links where the file system cannot clone.
    options = ["--no-index", "--no-deps", "--no-build", "--require-hashes", "--quiet", "--link-mode=clone"]
    with tempfile.TemporaryDirectory(prefix="lockgen-") as folder:
        pylock = Path(folder, "pylock.toml")
        pylock.write_text(_pylock_text(wheels), encoding="utf-8")
        run_uv(
            ["pip", "install", *options, f"--requirements={pylock}", *destination],
            failure,
            # uv reads this only for a foreign macOS, where the lock has already settled which wheels fit.
            variables={"MACOSX_DEPLOYMENT_TARGET": "99.0"},
            holding=holding,
            cache=cache,
        )


def _pylock_text(wheels: Iterable[tuple[Path, str]]) -> str:
    """List the wheels in the format of PEP 751, which uv installs with no resolving.

    With requirements instead, uv would look for every name in every wheel's folder. With paths, `pip freeze` would
    list files in the cache. Names, versions and URLs have no character that TOML needs escaped.
    """
    lines = ['lock-version = "1.0"', 'created-by = "lockgen"']
    for wheel, sha256 in wheels:
        name, version, _, _ = parse_wheel_filename(wheel.name)
        lines += ["[[packages]]", f'name = "{name}"', f'version = "{version}"']
        lines.append(f'wheels = [{{ url = "{wheel.as_uri()}", hashes = {{ sha256 = "{sha256}" }} }}]')
    return "\n".join(lines)


def unpack_ahead(wheels: Iterable[Artifact], locked: LockedTarget, cache: Path) -> None:
    """Get new wheels into uv's cache, by installing them into a scratch folder.

    Unpacking then overlaps with other downloads, and a full disk shows before the prefix is touched.
    """
    new_wheels = [wheel for wheel in wheels if not unpacked_mark(wheel).exists()]
    if not new_wheels or is_read_only(cache):
        return
    failure = Problem(f"wheels cannot be unpacked in {cache}")
    # Whether a wheel fits is for the target's own Python to say, later.
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=cache) as scratch, contextlib.suppress(CheckError):
        files = [(wheel.file, wheel.sha256) for wheel in new_wheels]
        install_wheels(files, into_foreign(Path(scratch), locked), failure, cache=cache)
        mark_unpacked(new_wheels, checked=False)


def unpacked_mark(wheel: Artifact) -> Path:
    """Return the path of an empty file whose date is when uv's copy of the wheel was last known to be right."""
    return wheel.file.with_name(".uv-has-it")


def mark_unpacked(wheels: Iterable[Artifact], *, checked: bool) -> None:
    """Note that uv has unpacked these wheels, so that `unpack_ahead` passes over them."""
    with contextlib.suppress(OSError):
        for wheel in wheels:
            unpacked_mark(wheel).touch()
            if not checked:
                # Even a fresh copy may share an edited file with another wheel.
                os.utime(unpacked_mark(wheel), (0, 0))


def forget_unpacked(names: Iterable[str], cache: Path | None = None) -> None:
    """Delete uv's unpacked copies of every release of these distributions."""
    failure = Problem("unpacked wheels cannot be deleted from the cache")
    run_uv(["cache", "clean", "--quiet", "--", *names], failure, cache=cache)


def forget_links_to(files: Iterable[Path], cache: Path | None = None) -> None:
    """Delete the hard links to these files from uv's cache.

    Since 0.14, uv also keeps each file under the hash that it first had, for as long as an environment links to it.
    """
    statuses = [file.stat() for file in files if file.exists()]
    inodes = {(status.st_dev, status.st_ino) for status in statuses}
    for folder, _, names in os.walk((cache or cache_dir()) / "uv"):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(f"{folder}/{name}")
                if (status.st_dev, status.st_ino) in inodes:
                    Path(folder, name).unlink()
