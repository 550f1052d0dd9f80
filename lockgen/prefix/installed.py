"""What a prefix holds, read from conda's records and Python's, whoever wrote them."""

from __future__ import annotations

import contextlib
import csv
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from lockgen.prefix.claims import site_packages, size_of, stays_inside


@dataclass(frozen=True)
class Installed:
    prefix: Path
    manager: str
    name: str
    version: str
    # Its conda record or its .dist-info folder.
    record: str
    files: frozenset[str]
    # As a conda record states them.
    hashes: tuple[str, ...] = ()
    # The site-packages that it was laid out for, if that depends on the Python.
    site: str | None = None

    @property
    def key(self) -> str:
        return f"{self.manager}:{self.name}"

    @cached_property
    def sizes(self) -> dict[str, int | None]:
        """Without what changes in ordinary use: bytecode, and conda's own record."""
        paths = (path for path in self.files if not path.endswith(".pyc") and path != self.record)
        return {path: size_of(self.prefix, path) for path in sorted(paths)}

    @property
    def signature(self) -> str:
        return hashlib.sha256(json.dumps(self.sizes).encode()).hexdigest()[:32]


def read_installed(prefix: Path, known: Iterable[str] = ()) -> list[Installed]:
    """A .dist-info folder among a conda package's files is that package's, unless it is `known` to be a wheel's."""
    conda = list(_conda_packages(prefix))
    owned = frozenset().union(*(package.files for package in conda))
    own_wheels = set(known)
    wheels = [
        read_distribution(prefix, record)
        for record in distribution_folders(prefix)
        if record in own_wheels or f"{record}/METADATA" not in owned
    ]
    return [*conda, *wheels]


def _conda_packages(prefix: Path) -> Iterator[Installed]:
    # noarch packages follow the Python, which the name of its record gives.
    pythons = [path.stem.split("-") for path in prefix.glob("conda-meta/python-[0-9]*.json")]
    site = next((site_packages(*parts[1:]) for parts in pythons if len(parts) == 3), "")
    for path in sorted(prefix.glob("conda-meta/*.json")):
        record = f"conda-meta/{path.name}"
        try:
            fields = json.loads(path.read_bytes())
            # A file that lost to another package's is set aside, but its place is still claimed.
            moved = [entry.get("original_path") for entry in (fields.get("paths_data") or {}).get("paths", ())]
            yield Installed(
                prefix,
                "conda",
                str(fields["name"]),
                str(fields["version"]),
                record,
                frozenset(filter(stays_inside, [*fields["files"], *filter(None, moved), record])),
                tuple(filter(None, (fields.get("sha256"), fields.get("md5")))),
                site if fields.get("noarch") == "python" else None,
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            name, version, *_ = *path.stem.rsplit("-", 2), ""
            yield Installed(prefix, "conda", name, version, record, frozenset([record]))


def distribution_folders(prefix: Path) -> list[str]:
    # conda's Python has a link from lib/python3.1 to lib/python3.1x.
    sites = [site for site in prefix.glob("lib/python*/site-packages") if not site.parent.is_symlink()]
    return sorted(str(folder.relative_to(prefix)) for site in sites for folder in site.glob("*.dist-info"))


def distribution_name(record: str) -> str:
    return canonicalize_name(Path(record).stem.rpartition("-")[0])


def read_distribution(prefix: Path, record: str) -> Installed:
    folder, site = prefix / record, record.rpartition("/")[0]
    files = {f"{root}/{name}".removeprefix(f"{prefix}/") for root, _, names in os.walk(folder) for name in names}
    with contextlib.suppress(OSError, ValueError, csv.Error), (folder / "RECORD").open(encoding="utf-8") as rows:
        files.update(os.path.normpath(f"{site}/{row[0]}") for row in csv.reader(rows) if row and row[0][:1] != "/")
    version = folder.stem.rpartition("-")[2]
    inside = frozenset(filter(stays_inside, [*files, record]))
    return Installed(prefix, "pip", distribution_name(record), version, record, inside, site=site)
