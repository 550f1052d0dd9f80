"""Making sure that a channel has nothing for a platform. rattler says so of any 404 and of any JSON object."""

from __future__ import annotations

import json

from lockgen.errors import SystemFault
from lockgen.net.http import Http


def confirm_empty(http: Http, subdir_url: str) -> bool:
    """True if its repodata is there and lists nothing, and False if there is none. Anything else is a fault."""
    reply = http.get(f"{subdir_url}/repodata.json", also=(404, 410))
    if reply.status == 200:
        cause = _why_not_empty(reply.body)
    else:
        is_diverted = not reply.url.partition("?")[0].endswith("/repodata.json")
        cause = f"it redirects to another page, which gives HTTP {reply.status}" if is_diverted else None
    if cause:
        raise SystemFault(
            f"cannot read the channel {subdir_url}: {cause}",
            hint="try again; a proxy or a login page may be answering in its place",
        )
    return reply.status == 200


def _why_not_empty(body: bytes) -> str | None:
    try:
        repodata = json.loads(body)
    except (ValueError, RecursionError):
        repodata = None
    if not isinstance(repodata, dict) or (repodata and not {"info", "packages", "packages.conda"} & repodata.keys()):
        return "its repodata.json is not repodata"
    if repodata.get("packages") or repodata.get("packages.conda"):
        return "its server gave no packages at first, and some when asked again"
    return None
