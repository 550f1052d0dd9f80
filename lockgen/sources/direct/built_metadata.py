"""Metadata that only a build reveals. This runs a package's code, so the spec must allow it by name."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lockgen.base.errors import CheckError, Problem
from lockgen.base.process import run_process
from lockgen.net.cache import Bucket, cache_dir
from lockgen.net.http import Http
from lockgen.sources.direct.source import DirectSource
from lockgen.sources.direct.tree import copy_of
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.indexes import Indexes
from lockgen.sources.pypi.metadata import Metadata
from lockgen.sources.pypi.wheel import read_wheel

_LINES_SHOWN = 12


def built_metadata(name: str, source: DirectSource, http: Http, indexes: Indexes, files: IndexFiles) -> Metadata:
    file, cache = source.file, Bucket("built-metadata-v2")
    key = f"{file.url} {source.declared or files.sha256(file)}"
    if cached := cache.get(key):
        return Metadata.from_json(cached)
    with tempfile.TemporaryDirectory() as scratch:
        path = source.tree or Path(scratch, "source" + "".join(Path(file.name).suffixes[-2:]))
        if source.tree is None:
            with path.open("w+b") as sdist:
                http.download(file.url, sdist, file.sha256)
        metadata = _build(name, source.metadata, path, indexes.uv_options())
    cache.put(key, metadata.to_json())
    return metadata


def _build(name: str, static: Metadata, source: Path, uv_options: Sequence[str]) -> Metadata:
    """Build a wheel of an sdist or a folder with this machine's Python, and read it."""
    from uv import find_uv_bin

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        if source.is_dir():
            source = copy_of(source, work / "source")
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("UV_", "LOCKGEN_"))}
        command = [find_uv_bin(), "build", "--no-config", "--wheel", "--color=never"]
        command += [f"--cache-dir={cache_dir() / 'uv'}", f"--python={sys.executable}", f"--out-dir={work / 'out'}"]
        done = run_process([*command, *uv_options, source], variables=environment)
        built = next((work / "out").glob("*.whl"), None)
        if done.returncode or built is None:
            lines = tuple(line for line in done.stderr.decode(errors="replace").splitlines() if line.strip())[
                -_LINES_SHOWN:
            ]
            raise CheckError([Problem(f"{name} cannot be built for its metadata", lines)])
        with built.open("rb") as file:
            return replace(
                read_wheel(file), build_requires=static.build_requires, native=not built.name.endswith("-any.whl")
            )
