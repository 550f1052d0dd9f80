"""The public registries as a distant user meets them, on loopback: with PEP 658 metadata, shards and cache headers.

Each answer is recorded the first time that it is asked for, so only a second run is worth timing.
"""

from __future__ import annotations

import hashlib
import json
import sys
import time
import zipfile
from functools import cache
from pathlib import Path
from typing import IO
from urllib.parse import urljoin

import httpx
import msgpack

from lockgen.net.access import Access
from lockgen.net.http import Http
from lockgen.net.remote_file import read_archive
from lockgen.sources.conda.names import channel_url
from lockgen.sources.pypi.indexes import default_index

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.packages import zstd
from support.server import Server

JSON_PAGE = "application/vnd.pypi.simple.v1+json"
Answer = tuple[int, bytes, dict[str, str]]


def packed(value: object) -> bytes:
    return zstd.compress(msgpack.packb(value))


def metadata_in(file: IO[bytes]) -> bytes:
    with zipfile.ZipFile(file) as wheel:
        return wheel.read(next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA")))


class Replay(Server):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.channel, self.index = f"{self.url}/channel", f"{self.url}/simple"
        self.delay = 0.0
        self._client = httpx.Client(follow_redirects=True, timeout=300)
        self._ranges = Http(offline=False, access=Access())
        self._upstream = channel_url("conda-forge", folder)
        self._files: dict[str, str] = {}
        self._shards: dict[str, bytes] = {}
        recorded = cache(self._answer)

        def intercept(handler) -> bool:
            time.sleep(self.delay)
            status, body, headers = recorded(handler.path, handler.headers.get("Range"))
            return handler.reply(status, body, {"Cache-Control": "public, max-age=600", **headers})

        self.intercept = intercept

    def _answer(self, path: str, span: str | None) -> Answer:
        kind, _, rest = path[1:].partition("/")
        name = rest.rpartition("/")[2]
        if kind == "simple":
            return self._page(rest)
        if name.endswith(".whl.metadata"):
            url = self._files[name.removesuffix(".metadata")]
            return 200, read_archive(self._ranges, url, None, None, metadata_in), {}
        if name == "repodata_shards.msgpack.zst":
            return 200, self._shard_index(rest.partition("/")[0]), {}
        if name in self._shards:
            return 200, self._shards[name], {}
        url = self._files[name] if kind == "files" else self._upstream + rest
        reply = self._client.get(url, headers={"Range": span} if span else {})
        kept = {key: reply.headers[key] for key in ("Content-Range", "Accept-Ranges") if key in reply.headers}
        return reply.status_code, reply.content, kept

    def _page(self, project: str) -> Answer:
        reply = self._client.get(f"{default_index().rstrip('/')}/{project}", headers={"Accept": JSON_PAGE})
        if reply.is_error:
            return reply.status_code, b"", {}
        page = reply.json()
        for file in page["files"]:
            name = file["url"].rpartition("/")[2]
            self._files[name] = urljoin(str(reply.url), file["url"])
            file.update({"url": f"{self.url}/files/{name}", "core-metadata": name.endswith(".whl")})
        return 200, json.dumps(page).encode(), {"Content-Type": JSON_PAGE}

    def _shard_index(self, subdir: str) -> bytes:
        """As CEP 16 has it."""
        repodata = json.loads(zstd.decompress(self._client.get(f"{self._upstream}{subdir}/repodata.json.zst").content))
        by_name: dict[str, dict[str, dict[str, object]]] = {}
        for table in ("packages", "packages.conda"):
            for file_name, record in repodata[table].items():
                record.update({key: bytes.fromhex(record[key]) for key in ("md5", "sha256") if key in record})
                by_name.setdefault(record["name"], {"packages": {}, "packages.conda": {}})[table][file_name] = record
        digests = {}
        for name, tables in by_name.items():
            shard = packed({**tables, "removed": []})
            digests[name] = hashlib.sha256(shard).digest()
            self._shards[f"{digests[name].hex()}.msgpack.zst"] = shard
        info = {"subdir": subdir, "base_url": "", "shards_base_url": "./shards/"}
        return packed({"version": 1, "info": info, "shards": digests})
