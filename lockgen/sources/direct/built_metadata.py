"""This module builds a package to learn its metadata. That runs the package's code, so `allow-build` must name it."""

from __future__ import annotations

import hashlib
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lockgen.base.errors import CheckError, Problem
from lockgen.base.process import run_process
from lockgen.base.secrets import PROXY_VARIABLES, variables_without_secrets
from lockgen.base.settings import certificate_variables
from lockgen.declared.metadata import Metadata
from lockgen.net.cache import Bucket, cache_dir
from lockgen.net.http import Http
from lockgen.sources.direct.source import DirectSource
from lockgen.sources.direct.tree import copy_of, file_stamps, project_files
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.indexes import Indexes
from lockgen.sources.pypi.wheel import read_wheel

_LINES_SHOWN = 12


def built_metadata(
    name: str, source: DirectSource, http: Http, indexes: Indexes, files: IndexFiles, *, refresh: bool
) -> Metadata:
    """Return the metadata of a wheel built from this source, from the cache if it was built before.

    A local project is built again when a file that it names has changed. Its code may read requirements from any other
    file too, so with `refresh` it is built again when any of its files has changed.
    """
    file, cache = source.file, Bucket("built-metadata-v2")
    keys = [f"{file.url} {source.declared or files.sha256(file)}"]
    if refresh and not http.offline and source.tree and not file.url.startswith("git+"):
        stamps = file_stamps(source.tree, project_files(source.tree))
        keys.insert(0, f"{keys[0]} {hashlib.sha256(repr(stamps).encode()).hexdigest()}")
    cached = cache.get(keys[0])
    if cached:
        return Metadata.from_json(cached)
    with tempfile.TemporaryDirectory() as scratch:
        path = source.tree or Path(scratch, "source" + "".join(Path(file.name).suffixes[-2:]))
        if source.tree is None:
            with path.open("w+b") as sdist:
                http.download(file.download_url, sdist, file.sha256)
        metadata = _build(name, source.metadata, path, indexes.uv_options())
    for key in keys:
        cache.put(key, metadata.to_json())
    return metadata


def _build(name: str, unbuilt: Metadata, source: Path, uv_options: Sequence[str]) -> Metadata:
    """Build a wheel of an sdist or a folder with this machine's Python, and read it."""
    from uv import find_uv_bin

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        if source.is_dir():
            source = copy_of(source, work / "source")
        inherited = {**variables_without_secrets(keep=PROXY_VARIABLES), **certificate_variables()}
        environment = {key: value for key, value in inherited.items() if not key.startswith(("UV_", "LOCKGEN_"))}
        command = [find_uv_bin(), "build", "--no-config", "--wheel", "--color=never"]
        command += [f"--cache-dir={cache_dir() / 'uv'}", f"--python={sys.executable}", f"--out-dir={work / 'out'}"]
        done = run_process([*command, *uv_options, source], variables=environment)
        built = next((work / "out").glob("*.whl"), None)
        if done.returncode or built is None:
            lines = [line for line in done.stderr.decode(errors="replace").splitlines() if line.strip()]
            raise CheckError([Problem(f"{name} cannot be built for its metadata", tuple(lines[-_LINES_SHOWN:]))])
        with built.open("rb") as file:
            metadata = read_wheel(file)
        return replace(metadata, build_requires=unbuilt.build_requires, native=not built.name.endswith("-any.whl"))
