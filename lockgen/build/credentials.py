"""Handing rattler-build the mirrors and credentials that lockgen itself would use."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from lockgen.net.access import Access


def channel_options(channels: Iterable[str], work: Path) -> tuple[list[str], Path]:
    """The channels' addresses, and a file of their credentials in `work`, which only its owner can enter."""
    access = Access()
    urls = [access.through_mirror(channel) for channel in channels]
    secrets: dict[str, object] = {}
    for host in filter(None, (urlsplit(url).hostname for url in urls)):
        scheme, _, secret = (access.authorization(host) or "").partition(" ")
        if scheme == "Basic":
            user, _, password = base64.b64decode(secret).decode().partition(":")
            secrets[host] = {"BasicHTTP": {"username": user, "password": password}}
        elif secret:
            secrets[host] = {"BearerToken": secret}
    file = work / "credentials.json"
    file.write_text(json.dumps(secrets), encoding="utf-8")
    return urls, file
