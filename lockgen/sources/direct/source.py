"""This module reads the package that an entry takes from git, a URL or a folder instead of an index."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.locations import GitSource, absolute_url, file_name
from lockgen.base.names import UNKNOWN_VERSION, name_in
from lockgen.declared.metadata import Metadata, extras_of
from lockgen.net.http import Http
from lockgen.sources.direct.repository import Repository
from lockgen.sources.direct.tree import declared_digest, is_project, read_tree_of_entry
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.local_sources import names_with_own_address
from lockgen.spec.model import PythonEntry, Spec


@dataclass(frozen=True)
class DirectSource:
    """This is the address of such a package, and the metadata that can be read without building it."""

    file: IndexFile
    metadata: Metadata
    # For git and for a folder, this is where the project lies on this machine.
    tree: Path | None = None
    # A digest of a local project's requirements, or of a git entry's repository, ref and subdirectory.
    declared: str | None = None


def read_direct(
    entry: PythonEntry, spec: Spec, http: Http, files: IndexFiles, pin: tuple[str, str] | None
) -> DirectSource:
    """Fetch or open the source that an entry names, and read its metadata.

    `pin` is the URL and the `declared` digest that an earlier lock has for the package. A git entry that has not
    changed since then stays at the pinned commit.
    """
    direct, folder, pyproject = entry.direct, spec.folder, spec.pyproject_of(entry.direct)
    assert direct
    if direct.kind == "url":
        url, _, fragment = absolute_url(direct.location, folder).partition("#")
        sha256 = fragment.removeprefix("sha256=").lower() if fragment.startswith("sha256=") else None
        file = IndexFile(file_name(url), url, sha256)
        return _matched_to_entry(entry, DirectSource(file, files.metadata(file)))
    if direct.kind == "path":
        url, tree = absolute_url(direct.location, folder), folder / direct.location
    else:
        declared = hashlib.sha256(repr((direct.location, direct.ref, direct.subdirectory)).encode()).hexdigest()[:16]
        repository = Repository(direct.location, folder, http)
        if pin and pin[1] == declared:
            commit = GitSource.parse(pin[0]).checked().commit
        else:
            commit = repository.resolve(direct.ref)
        url = str(GitSource(direct.location, commit, direct.subdirectory or ""))
        tree = repository.checkout(commit) / (direct.subdirectory or "")
    if not is_project(tree):
        where = "/".join(filter(None, (direct.location, direct.subdirectory)))
        raise InputError(f"{entry.origin}: {where} has neither a pyproject.toml nor a setup.py")
    if direct.kind == "path":
        declared = declared_digest(tree, direct.requires, pyproject)
    metadata = read_tree_of_entry(entry, tree, pyproject, may_build=entry.name in spec.allow_build)
    if direct.kind == "git" and direct.requires is None:
        sourced = {other.name for wanted in spec.targets for other in wanted.python_entries if other.source}
        _require_sources_named(entry, tree, metadata, sourced | spec.exclude)
    return _matched_to_entry(entry, DirectSource(IndexFile(entry.name, url), metadata, tree, declared))


def _require_sources_named(entry: PythonEntry, tree: Path, metadata: Metadata, sourced: Collection[str]) -> None:
    """Refuse a git project that takes a requirement from an address of its own, unless the spec says where it is."""
    texts = [text for extra in ("", *entry.extras) for text in metadata.requires_with(extra)]
    needed = {str(canonicalize_name(name_in(text))) for text in texts} - {entry.name, *sourced}
    for name in sorted(needed.intersection(names_with_own_address(tree))):
        raise InputError(
            f"{entry.origin}: {entry.name} takes {name} from an address in its [tool.uv.sources], not from an index",
            hint=f'give {name} an entry with its git address and subdirectory, or with source = "pypi"',
        )


def _matched_to_entry(entry: PythonEntry, source: DirectSource) -> DirectSource:
    """Check that the source is the project that the entry names, and add what the entry says about its metadata."""
    metadata = source.metadata
    assert entry.direct
    if metadata.name not in ("", entry.name):
        raise InputError(f"{entry.origin}: {entry.direct.location} is the project {metadata.name}, not {entry.name}")
    version = metadata.version if parse_version(metadata.version) else UNKNOWN_VERSION
    metadata = replace(metadata, name=entry.name, version=version)
    requires = entry.direct.requires
    if requires is not None:
        metadata = replace(metadata, requires=requires, extras=extras_of((), requires), defect=None, dynamic=False)
    if entry.direct.editable and any(text.lower().startswith(("hatchling", "pdm")) for text in metadata.build_requires):
        # These backends ask for the package `editables` only once an editable build has begun.
        metadata = replace(metadata, build_requires=(*metadata.build_requires, "editables"))
    return replace(source, metadata=metadata)
