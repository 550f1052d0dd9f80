"""Metadata that only a build reveals. This runs a package's code, so the spec must allow it by name."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lockgen.errors import CheckError, Problem
from lockgen.net.cache import cache_dir
from lockgen.sources.index_files import read_wheel
from lockgen.sources.metadata import Metadata
from lockgen.sources.source_tree import copy_of

_LINES_SHOWN = 12


def build_metadata(name: str, static: Metadata, source: Path, uv_options: Sequence[str]) -> Metadata:
    """Build a wheel of an sdist or a folder with this machine's Python, and read it."""
    from uv import find_uv_bin

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        if source.is_dir():
            source = copy_of(source, work / "source")
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("UV_", "LOCKGEN_"))}
        command = [find_uv_bin(), "build", "--no-config", "--wheel", "--color=never"]
        command += [f"--cache-dir={cache_dir() / 'uv'}", f"--python={sys.executable}", f"--out-dir={work / 'out'}"]
        done = subprocess.run(
            [*command, *uv_options, str(source)], capture_output=True, text=True, errors="replace", env=environment
        )
        built = next((work / "out").glob("*.whl"), None)
        if done.returncode or built is None:
            lines = tuple(line for line in done.stderr.splitlines() if line.strip())[-_LINES_SHOWN:]
            raise CheckError([Problem(f"{name} cannot be built for its metadata", lines)])
        with built.open("rb") as file:
            return replace(
                read_wheel(file), build_requires=static.build_requires, native=not built.name.endswith("-any.whl")
            )
