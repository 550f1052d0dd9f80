"""Parsing an index's project page, as JSON or HTML, and a find-links page or folder."""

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
    """One wheel or sdist as its index describes it."""

    name: str
    url: str
    sha256: str | None = None
    size: int | None = None
    requires_python: str | None = None
    uploaded: str | None = None
    # The reason, which may be empty; None when the file is not yanked.
    yanked: str | None = None
    # The SHA-256 of its PEP 658 metadata, which may be empty; None when there is no such file.
    metadata: str | None = None

    @property
    def is_wheel(self) -> bool:
        return self.name.endswith(".whl")


def parse_json_page(body: bytes, base: str) -> list[IndexFile]:
    """Raises ValueError if this is not a PEP 691 project page.

    pypi-simple's reader takes three times as long over such a page (11,000 files), and a solve reads a hundred of them.
    """
    # Counted before parsing makes an object of each. A file has some sixteen values.
    limits.PAGE_FILES.check(sum(map(body.count, (b",", b"{", b"["))) // 16)
    try:
        page = json.loads(body)
        if not str(page.get("meta", {}).get("api-version", "1.0")).startswith("1."):
            raise ValueError("its API version is newer than 1")
        if not isinstance(page["files"], list):
            raise TypeError
        return _reachable([_json_file(entry, base) for entry in page["files"]], base)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("it does not have the shape of a project page") from error


def _json_file(entry: dict[str, Any], base: str) -> IndexFile:
    metadata = entry.get("core-metadata", entry.get("dist-info-metadata"))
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
        metadata=(_sha256(metadata.get("sha256")) or "") if isinstance(metadata, dict) else "" if metadata else None,
    )


def parse_html_page(body: bytes, base: str) -> list[IndexFile]:
    from pypi_simple import RepositoryPage, UnsupportedRepoVersionError

    # A file has a link and a line break.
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
    return _reachable(files, base)


def list_folder(folder: Path) -> list[IndexFile]:
    return [IndexFile(path.name, path.as_uri()) for path in sorted(folder.iterdir()) if path.is_file()]


def _reachable(files: list[IndexFile], base: str) -> list[IndexFile]:
    """A remote page has no business pointing at this machine's files."""
    schemes = ("https://", "http://", "file:") if base.startswith("file:") else ("https://", "http://")
    files = [file for file in files if file.url.startswith(schemes) and _is_sound(file)]
    # A space would end the URL on the line that conda-lock or mamba hands to pip.
    return [file._replace(url=file.url.replace(" ", "%20")) if " " in file.url else file for file in files]


def _is_sound(file: IndexFile) -> bool:
    """Its address can be parsed, and its name is one that a file can have."""
    is_name = len(file.name) <= limits.WHEEL_NAME.most and "/" not in file.name and "\\" not in file.name
    return is_name and file.name.isprintable() and file.url.isprintable() and is_parsable(file.url)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _sha256(value: object) -> str | None:
    return value.lower() if isinstance(value, str) and _DIGEST.fullmatch(value) else None


def _named_sha256(text: str) -> str | None:
    algorithm, _, digest = text.partition("=")
    return _sha256(digest) if algorithm == "sha256" else None
