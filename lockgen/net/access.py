"""The user's own way to servers: credentials and mirrors. Neither ever reaches a lock or a message."""

from __future__ import annotations

import base64
import json
import netrc
import os
import re
import shutil
import threading
from functools import cached_property
from urllib.parse import unquote, urlsplit

from lockgen.base.errors import InputError
from lockgen.base.locations import without_credentials
from lockgen.base.process import run_process
from lockgen.base.settings import setting, settings_path

_KEYRING_SECONDS = 60


def auth_variable(host: str) -> str:
    """`-` and `.` are spelt differently, so that no look-alike host shares a variable."""
    return "LOCKGEN_AUTH_" + host.upper().replace("-", "__").replace(".", "_")


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Access:
    def __init__(self) -> None:
        # Public prefix to mirror prefix, the longest first.
        self.mirrors: dict[str, str] = {}
        self._found: dict[str, str | None] = {}
        self._lock = threading.Lock()
        pairs = [pair.partition("=") for pair in setting("LOCKGEN_MIRRORS").split()]
        for public, _, mirror in sorted(pairs, key=lambda pair: -len(pair[0])):
            if not all(re.match(r"https?://[^/\[\]]", url) for url in (public, mirror)):
                raise InputError("LOCKGEN_MIRRORS must be pairs of http or https URLs: PUBLIC=MIRROR PUBLIC=MIRROR ...")
            parts = urlsplit(mirror)
            if parts.username and parts.hostname:
                self._found[parts.hostname] = _basic(unquote(parts.username), unquote(parts.password or ""))
            self.mirrors[public.rstrip("/") + "/"] = without_credentials(mirror).rstrip("/") + "/"

    def through_mirror(self, url: str) -> str:
        public = next((mirror for mirror in self.mirrors if url.startswith(mirror)), None)
        return self.mirrors[public] + url[len(public) :] if public else url

    def public(self, url: str, page: str) -> str:
        """The address for the lock of a file that was found on the public `page`, perhaps through a mirror."""
        for public, mirror in sorted(self.mirrors.items(), key=lambda pair: -len(pair[1])):
            if url.startswith(mirror):
                return public + url[len(mirror) :]
        fetched = self.through_mirror(page)
        if fetched != page and urlsplit(url).netloc == urlsplit(fetched).netloc:
            raise InputError(
                f"the mirror of {page} links to {without_credentials(url)}, whose public address is unknown",
                hint=f"add a pair for the index's files to LOCKGEN_MIRRORS, or under [mirrors] in {settings_path()}, "
                "so that the lock does not name your mirror",
            )
        return url

    def authorization(self, host: str) -> str | None:
        """The header for a host, from the environment, netrc, or a keyring that was asked earlier."""
        # With an underscore, a host could borrow the variable of another.
        secret = os.environ.get(auth_variable(host), "").strip() if "_" not in host else ""
        if secret:
            if not (secret.isprintable() and (":" in secret or secret.isascii())):
                raise InputError(f"{auth_variable(host)} must be USER:PASSWORD or a token")
            return _basic(*secret.split(":", 1)) if ":" in secret else f"Bearer {secret}"
        return self._found.get(host) or self._netrc.get(host)

    @cached_property
    def _netrc(self) -> dict[str, str]:
        try:
            hosts = netrc.netrc(os.environ.get("NETRC")).hosts
        except (OSError, netrc.NetrcParseError, UnicodeError):
            return {}
        # Its `default` entry would go to every host that an index cares to link to.
        return {host: _basic(user, password or "") for host, (user, _, password) in hosts.items() if host != "default"}

    def ask_keyring(self, host: str) -> bool:
        """After a refusal only, since a keyring may prompt. True if it has credentials for the host."""
        with self._lock:
            if host not in self._found:
                self._found[host] = _from_keyring(host)
            return self._found[host] is not None


def _from_keyring(host: str) -> str | None:
    """Through the `keyring` program, which has the user's backends; lockgen's own environment does not."""
    program = shutil.which("keyring")
    if program is None or host.startswith("-"):
        return None
    try:
        command = [program, "--mode=creds", "--output=json", "get", host]
        done = run_process(command, timeout=_KEYRING_SECONDS)
        found = json.loads(done.stdout)
        return _basic(found["username"], found["password"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def denied_hint(host: str) -> str:
    return f"if it needs a password, set {auth_variable(host)}=USER:PASSWORD, or use ~/.netrc or keyring"
