"""Unpacks conda packages in the cache, and links them into a prefix with rattler."""

from __future__ import annotations

import asyncio
import hashlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lockgen.base.errors import CheckError, InputError, Problem, SystemFault
from lockgen.base.files import digest_of, write_atomically
from lockgen.base.locations import absolute_url
from lockgen.base.progress import Progress
from lockgen.base.secrets import without_credentials
from lockgen.lock.model import LockedPackage
from lockgen.prefix import scripts
from lockgen.prefix.claims import Artifact, Claim, entry_point_claim, member_path, modified_ns
from lockgen.prefix.store import cache_entry

if TYPE_CHECKING:
    from rattler import RepoDataRecord
    from rattler.install import InstallerReporter

_STAGE = "linking conda packages"


def unpack(package: LockedPackage, archive: Path, site: str | None, *, trust_dates: bool = False) -> dict[str, Claim]:
    """Unpack the archive beside itself unless that is done, and return its files by their paths in a prefix.

    Files that were unpacked earlier are hashed; with `trust_dates`, only those that have been written to since.
    """
    folder = unpacked_folder(archive)
    with cache_entry(archive.parent):
        try:
            entries = _read_path_entries(folder, archive)
            # Prefixes may share these files by hard link, so an edit in one of them shows here.
            unpacked_ns = modified_ns(folder) if trust_dates else None
            is_intact = all(_is_intact(folder, entry, unpacked_ns) for entry in entries)
        except InputError:
            is_intact = False
        if not is_intact:
            _extract(archive, folder)
            entries = _read_path_entries(folder, archive)
    try:
        return _claims(package, archive, entries, site)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _not_a_package(archive, f"its info folder is malformed ({error})") from error


def unpacked_folder(archive: Path) -> Path:
    """Return the folder that `unpack` fills with the archive's files."""
    return archive.with_name(".unpacked")


def _not_a_package(archive: Path, cause: str) -> InputError:
    return InputError(f"{archive.name} is not a conda package: {cause}")


def _extract(archive: Path, folder: Path) -> None:
    from rattler import Client
    from rattler.package_streaming import download_and_extract, extract

    partial = folder.with_name(".unpacking")

    async def stream() -> None:
        await download_and_extract(Client(), archive.as_uri(), partial)

    # Only the streaming call lets other threads run meanwhile, and only the other call reads every kind of zip.
    for attempt in (lambda: asyncio.run(stream()), lambda: extract(archive, partial)):
        shutil.rmtree(partial, ignore_errors=True)
        try:
            attempt()
        except Exception as error:  # rattler's errors have no common base.
            cause = " ".join(str(error).split())
            continue
        if folder.exists():
            shutil.rmtree(folder)
        partial.rename(folder)
        return
    shutil.rmtree(partial, ignore_errors=True)
    raise SystemFault(
        f"{archive.name} cannot be unpacked in {archive.parent}: {cause}",
        hint="if the disk is full, make room, or set LOCKGEN_CACHE_DIR to another folder",
    )


def _read_path_entries(folder: Path, archive: Path) -> list[dict[str, Any]]:
    """Read the package's list of files. rattler's PathsJson takes four times as long, and every install needs this."""
    try:
        (folder / "info/index.json").stat()
        if (folder / "info/paths.json").exists():
            entries = json.loads((folder / "info/paths.json").read_bytes())["paths"]
        else:
            entries = [{"_path": line} for line in (folder / "info/files").read_text().splitlines() if line]
        return [{**entry, "_path": member_path(entry["_path"], archive)} for entry in entries]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise _not_a_package(archive, "it has no valid info/index.json and info/paths.json") from error


def _is_intact(folder: Path, entry: dict[str, Any], unpacked_ns: int | None) -> bool:
    if entry.get("path_type") == "directory":
        return True
    written_ns = modified_ns(f"{folder}/{entry['_path']}")
    if written_ns is None:
        return False
    if unpacked_ns and written_ns <= unpacked_ns:
        return True
    has_hash = entry.get("path_type") == "hardlink" and entry.get("sha256")
    return not has_hash or digest_of(folder / entry["_path"]) == entry["sha256"]


def _claims(package: LockedPackage, archive: Path, entries: list[dict[str, Any]], site: str | None) -> dict[str, Claim]:
    info = unpacked_folder(archive) / "info"
    index = json.loads((info / "index.json").read_bytes())
    if (index["name"].lower(), index["build"]) != (package.name.lower(), package.build):
        raise CheckError(f"the lock calls {archive.name} {package.name}, but it holds {index['name']} {index['build']}")
    claims = {}
    # A noarch Python package has its files in two folders that stand for places in the prefix.
    moved_folders = {}
    entry_points: list[str] = []
    if index.get("noarch") == "python":
        if site is None:
            raise CheckError(f"{package.name} needs Python, which is not locked")
        moved_folders = {"site-packages": site, "python-scripts": "bin"}
        if (info / "link.json").exists():
            entry_points = json.loads((info / "link.json").read_bytes()).get("noarch", {}).get("entry_points") or []
    for entry in entries:
        if entry.get("path_type") != "directory":
            top, slash, rest = entry["_path"].partition("/")
            claims[moved_folders.get(top, top) + slash + rest] = Claim(
                entry.get("sha256"),
                placeholder=entry.get("prefix_placeholder") or "",
                is_binary=entry.get("file_mode") == "binary",
            )
    claims.update(entry_point_claim(line, archive) for line in entry_points)
    claims[member_path(_record_path(index), archive)] = Claim()
    return claims


def _record_path(index: dict[str, Any]) -> str:
    return f"conda-meta/{index['name'].lower()}-{index['version']}-{index['build']}.json"


def has_post_link_script(artifact: Artifact) -> bool:
    """Tell whether linking this package runs a script, which may change any file in the prefix."""
    return scripts.post_link_script(artifact.package.name) in artifact.claims


def link(
    artifacts: Sequence[Artifact], prefix: Path, platform: str, folder: Path, *, foreign: bool, progress: Progress
) -> None:
    """Add these packages to those in the prefix, and run their post-link scripts unless the prefix is `foreign`.

    Relative paths in the packages' URLs start from `folder`.
    """
    from rattler import PackageRecord, PrefixRecord, Subdir, install
    from rattler.package_cache import PackageCache

    if not artifacts:
        return
    with tempfile.TemporaryDirectory(prefix="lockgen-") as cache:

        async def link_all() -> list[RepoDataRecord]:
            incoming = [_add_to_rattler_cache(artifact, Path(cache)) for artifact in artifacts]
            present = [PrefixRecord.from_path(path) for path in sorted(prefix.glob("conda-meta/*.json"))]
            await install(
                [*present, *incoming],
                prefix,
                installed_packages=present,
                # For macOS rattler calls codesign, which only a Mac has. The files go to the same places as on Linux.
                platform=Subdir("linux-64" if foreign else platform),
                execute_link_scripts=False,
                reporter=cast("InstallerReporter", _LinkReporter(len(artifacts), progress)),
                package_cache=PackageCache(cache),
            )
            return incoming

        progress(_STAGE, 0, len(artifacts))
        try:
            linked = asyncio.run(link_all())
        except Exception as error:  # rattler's errors have no common base.
            problem = Problem(f"conda packages cannot be linked into {prefix}", tuple(str(error).splitlines()))
            raise SystemFault([problem]) from error
    for artifact in artifacts:
        _complete_record(artifact, prefix, folder)
    with_scripts = {artifact.package.name for artifact in artifacts if has_post_link_script(artifact)}
    if with_scripts and not foreign:
        for record in PackageRecord.sort_topologically(list(linked)):
            if record.name.normalized in with_scripts:
                scripts.run_post_link_script(prefix, record.name.normalized, str(record.version), record.build_number)


def _add_to_rattler_cache(artifact: Artifact, cache: Path) -> RepoDataRecord:
    """Link the unpacked folder into rattler's cache, and return a record for it.

    The record has no hash. Given one, rattler would trust only a folder that it had unpacked itself.
    """
    from rattler import PackageRecord, RepoDataRecord

    unpacked = unpacked_folder(artifact.file)
    record = PackageRecord.from_index_json(unpacked / "info/index.json", artifact.file.stat().st_size)
    (cache / f"{record.name.normalized}-{record.version}-{record.build}").symlink_to(unpacked)
    return RepoDataRecord(record, artifact.file.name, artifact.file.as_uri(), artifact.file.parent.as_uri())


def _complete_record(artifact: Artifact, prefix: Path, folder: Path) -> None:
    """Make the record say what conda's would: the package's origin, its hashes, and the channel's dependencies."""
    package, unpacked = artifact.package, unpacked_folder(artifact.file)
    path = prefix / _record_path(json.loads((unpacked / "info/index.json").read_bytes()))
    record = json.loads(path.read_bytes())
    url = without_credentials(absolute_url(package.url, folder))
    record.update(
        url=url,
        channel=url.rsplit("/", 2)[0],
        # A recipe's package is known by its build's key, since two builds of it differ.
        sha256=package.sha256 if package.recipe else artifact.sha256,
        depends=[f"{name} {bound}".strip() for name, bound in package.dependencies.items()],
        extracted_package_dir=str(unpacked),
        package_tarball_full_path=str(artifact.file),
        link={**record.get("link", {}), "source": str(unpacked)},
    )
    if package.md5:
        record["md5"] = package.md5
    if scripts.needs_quoting(prefix):
        for entry in record["paths_data"]["paths"]:
            _quote_prefix(entry, prefix)
    write_atomically({path: json.dumps(record).encode()}, durable=False)


def _quote_prefix(entry: dict[str, Any], prefix: Path) -> None:
    """Quote the prefix's path in the file of this entry if it is a script, and bring the entry up to date."""
    file = prefix / entry["_path"]
    is_relocated_text = entry.get("prefix_placeholder") and entry.get("file_mode") != "binary"
    is_entry_point = entry.get("path_type") == "unix_python_entry_point"
    if not (is_relocated_text or is_entry_point) or file.is_symlink():
        return
    original = file.read_bytes()
    quoted = scripts.quote_prefix_in(file.name, original, prefix)
    if quoted != original:
        write_atomically({file: quoted}, durable=False)
        entry.update(sha256_in_prefix=hashlib.sha256(quoted).hexdigest(), size_in_bytes=len(quoted))


class _LinkReporter:
    """Counts the packages that rattler has linked, and ignores the other events that it reports."""

    def __init__(self, total: int, progress: Progress) -> None:
        self._total, self._progress = total, progress
        self._linked: list[int] = []

    def __getattr__(self, name: str) -> object:
        if not name.startswith("on_"):
            raise AttributeError(name)
        return lambda *arguments: 0

    def on_link_complete(self, index: int) -> None:
        self._linked.append(index)
        self._progress(_STAGE, len(self._linked), self._total)
