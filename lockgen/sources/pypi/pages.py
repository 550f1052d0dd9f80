"""This module parses lists of files: an index's project page in JSON or HTML, and a find-links page or folder."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urldefrag, urljoin

from lockgen.base import limits
from lockgen.base.locations import file_name, is_parsable, is_url

_DIGEST = re.compile("[0-9a-fA-F]{64}")


class IndexFile(NamedTuple):
    """This record describes one wheel or sdist as its index lists it. `url` is the address for the lock."""

    name: str
    url: str
    sha256: str | None = None
    size: int | None = None
    requires_python: str | None = None
    uploaded: str | None = None
    # This is the reason for yanking the file, which may be empty. It is None if the file is not yanked.
    yanked: str | None = None
    # This is the SHA-256 of its PEP 658 metadata file, or "" if that has no hash. It is None if there is no such file.
    metadata: str | None = None
    # This is where to fetch the file if `url` will not do: a mirror's own path, or a link with a signature.
    private_url: str | None = None
    # If this is true, `url` was made from the mirror's path and could not be confirmed, so it may not exist.
    url_is_guessed: bool = False
    # The spec says that `exclude-newer` does not apply to the file's index.
    is_exempt: bool = False

    @property
    def download_url(self) -> str:
        """Return the address to fetch the file from."""
        return self.private_url or self.url

    @property
    def is_wheel(self) -> bool:
        """Return whether the file is a wheel rather than an sdist."""
        return self.name.endswith(".whl")


def parse_json_page(body: bytes, base: str) -> list[IndexFile]:
    """Return the files on a PEP 691 project page, or raise ValueError if the body is not such a page.

    pypi-simple's parser takes three times as long on a page of 11,000 files, and a solve reads a hundred pages.
    """
    # The files are counted before parsing makes an object of each value. A file has about sixteen values.
    limits.PAGE_FILES.check(sum(map(body.count, (b",", b"{", b"["))) // 16)
    try:
        page = json.loads(body)
        if not str(page.get("meta", {}).get("api-version", "1.0")).startswith("1."):
            raise ValueError("its API version is newer than 1")
        if not isinstance(page["files"], list):
            raise TypeError
        return _usable_files([_json_file(entry, base) for entry in page["files"]], base)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("it does not have the shape of a project page") from error


def _json_file(entry: dict[str, Any], base: str) -> IndexFile:
    metadata = entry.get("core-metadata", entry.get("dist-info-metadata"))
    if isinstance(metadata, dict):
        metadata_hash: str | None = _sha256(metadata.get("sha256")) or ""
    else:
        metadata_hash = "" if metadata else None
    yanked = entry.get("yanked")
    url = entry["url"] if is_url(entry["url"]) else urljoin(base, entry["url"])
    return IndexFile(
        name=entry["filename"].strip(),
        url=url.partition("#")[0],
        sha256=_sha256((entry.get("hashes") or {}).get("sha256")),
        size=entry["size"] if type(entry.get("size")) is int and 0 < entry["size"] < 1 << 50 else None,
        requires_python=_text(entry.get("requires-python")),
        uploaded=_text(entry.get("upload-time")),
        yanked=(_text(yanked) or "") if yanked else None,
        metadata=metadata_hash,
    )


def parse_html_page(body: bytes, base: str) -> list[IndexFile]:
    """Return the files that an HTML page links to. `base` is the page's own URL."""
    from pypi_simple import RepositoryPage, UnsupportedRepoVersionError

    # Each file has two opening tags: its link and a line break.
    limits.PAGE_FILES.check((body.count(b"<") - body.count(b"</")) // 2)
    try:
        links = RepositoryPage.from_html(body, base_url=base).links
    except UnsupportedRepoVersionError as error:
        raise ValueError("its API version is newer than 1") from error
    files = []
    for link in links:
        url, fragment = urldefrag(link.url)
        metadata = _text(link.attrs.get("data-core-metadata", link.attrs.get("data-dist-info-metadata")))
        files.append(
            IndexFile(
                # The link's text may be a path, as on JAX's release page.
                name=file_name(url),
                url=url,
                sha256=_named_sha256(fragment),
                requires_python=_text(link.attrs.get("data-requires-python")),
                uploaded=_text(link.attrs.get("data-upload-time")),
                yanked=_text(link.attrs.get("data-yanked")),
                metadata=None if metadata in (None, "false") else _named_sha256(metadata or "") or "",
            )
        )
    return _usable_files(files, base)


def list_folder(folder: Path) -> list[IndexFile]:
    """Return the files in a local folder, sorted by name."""
    return [IndexFile(path.name, path.as_uri()) for path in sorted(folder.iterdir()) if path.is_file()]


def _usable_files(files: list[IndexFile], base: str) -> list[IndexFile]:
    """Leave out the files with a malformed name or address, and the local files that a remote page links to."""
    schemes = ("https://", "http://", "file:") if base.startswith("file:") else ("https://", "http://")
    files = [file for file in files if file.url.startswith(schemes) and _is_well_formed(file)]
    # A space would end the URL on the line that conda-lock or mamba hands to pip.
    return [file._replace(url=file.url.replace(" ", "%20")) if " " in file.url else file for file in files]


def _is_well_formed(file: IndexFile) -> bool:
    """Return whether the file's address can be parsed and its name is a possible file name."""
    is_name = len(file.name) <= limits.WHEEL_NAME.most and "/" not in file.name and "\\" not in file.name
    return is_name and file.name.isprintable() and file.url.isprintable() and is_parsable(file.url)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _sha256(value: object) -> str | None:
    return value.lower() if isinstance(value, str) and _DIGEST.fullmatch(value) else None


def _named_sha256(text: str) -> str | None:
    """Return the digest in a text of the form `sha256=DIGEST`, or None."""
    algorithm, _, digest = text.partition("=")
    return _sha256(digest) if algorithm == "sha256" else None
