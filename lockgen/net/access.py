"""This module finds the user's credentials and mirrors. A credential never appears in a lock or a message."""

from __future__ import annotations

import base64
import json
import netrc
import os
import re
import shutil
import threading
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from lockgen.base.errors import InputError
from lockgen.base.process import run_process
from lockgen.base.secrets import without_credentials, without_login
from lockgen.base.settings import setting, settings_path

_KEYRING_SECONDS = 60


class _Credential(NamedTuple):
    """A credential is the value of an Authorization header, and the words for where it was found."""

    header: str
    source: str
    # If only a user was given, the keyring may have that user's password.
    user_without_password: str = ""


class _Netrc(NamedTuple):
    """A netrc file gives credentials by host. If it cannot be used, `fault` says why."""

    credentials: dict[str, _Credential]
    fault: str = ""


class Access:
    """This class knows which mirror serves a URL, and which credential goes to a host. It is thread-safe."""

    def __init__(self) -> None:
        # This maps each public prefix to its mirror's prefix, with the longest public prefix first.
        self.mirrors: dict[str, str] = {}
        self._from_mirrors: dict[str, _Credential] = {}
        # None means that the keyring has nothing for the host.
        self._from_keyring: dict[str, _Credential | None] = {}
        self._keyring_lock = threading.Lock()
        pairs = [pair.partition("=") for pair in setting("LOCKGEN_MIRRORS").split()]
        for public, _, mirror in sorted(pairs, key=lambda pair: -len(pair[0])):
            if not all(re.match(r"https?://[^/\[\]]", url) for url in (public, mirror)):
                raise InputError("LOCKGEN_MIRRORS must be pairs of http or https URLs: PUBLIC=MIRROR PUBLIC=MIRROR ...")
            parts = urlsplit(mirror)
            if parts.username and parts.hostname:
                user, password = unquote(parts.username), unquote(parts.password or "")
                self._from_mirrors[parts.hostname] = _login(user, password, "the mirror's URL")
            self.mirrors[public.rstrip("/") + "/"] = without_login(mirror).rstrip("/") + "/"

    def mirrored_prefix(self, url: str) -> str | None:
        """Return the public prefix of the mirror pair that covers `url`, or None if it has no mirror."""
        return next((public for public in self.mirrors if url.startswith(public)), None)

    def through_mirror(self, url: str) -> str:
        """Return the address from which `url` is fetched: its mirror's if it has one, and otherwise its own."""
        public = self.mirrored_prefix(url)
        return self.mirrors[public] + url.removeprefix(public) if public else url

    def public_url(self, link: str, page: str) -> str:
        """Return a link from the public `page` with its mirror's prefix replaced by the public prefix.

        Raises InputError if the link leads into the mirror and no pair covers it, since a lock must not name a mirror.
        """
        for public, mirror in sorted(self.mirrors.items(), key=lambda pair: -len(pair[1])):
            if link.startswith(mirror):
                return public + link.removeprefix(mirror)
        mirrored_page = self.through_mirror(page)
        if mirrored_page != page and urlsplit(link).netloc == urlsplit(mirrored_page).netloc:
            raise InputError(
                f"the mirror of {page} links to {without_credentials(link)}, whose public address is unknown",
                hint=f"add a pair for the index's files to LOCKGEN_MIRRORS, or under [mirrors] in {settings_path()}, "
                "so that the lock does not name your mirror",
            )
        return link

    def authorization(self, host: str) -> str | None:
        """Return the Authorization header for a host, or None. The keyring counts only after a refusal."""
        credential = self._credential(host)
        return credential.header if credential else None

    def has_other_credential(self, url: str, refused: str | None) -> bool:
        """Return whether there is a credential to try for a URL, after the header `refused` (or none) was refused.

        Only this asks the keyring, because a keyring may prompt the user.
        """
        host = urlsplit(url).hostname or ""
        with self._keyring_lock:
            known = self._credential(host)
            if host not in self._from_keyring and (known is None or known.user_without_password):
                self._from_keyring[host] = _read_keyring(url, known.user_without_password if known else "")
            return self.authorization(host) != refused

    def denial_hint(self, host: str) -> str:
        """Return the hint for a 401 or 403 from this host, which says whether a credential was sent."""
        if credential := self._credential(host):
            return (
                f"{host} refused the credential from {credential.source}: "
                "check that it is right, has not expired, and may read this address"
            )
        advice = f"set {_auth_variable(host)}=USER:PASSWORD"
        if self._netrc.fault:
            return f"no credential was sent, because {self._netrc.fault}; fix that file, or {advice}"
        return f"no credential was sent; if {host} needs a password, {advice}, or use ~/.netrc or keyring"

    def _credential(self, host: str) -> _Credential | None:
        given = self._from_keyring.get(host) or _read_variable(host) or self._from_mirrors.get(host)
        return given or self._netrc.credentials.get(host)

    @cached_property
    def _netrc(self) -> _Netrc:
        return _read_netrc()


def _auth_variable(host: str) -> str:
    """Return the name of a host's variable. `-` and `.` are spelt differently, so look-alike hosts share none."""
    return "LOCKGEN_AUTH_" + host.upper().replace("-", "__").replace(".", "_")


def _login(user: str, password: str, source: str) -> _Credential:
    header = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
    return _Credential(header, source, "" if password else user)


def _read_variable(host: str) -> _Credential | None:
    variable = _auth_variable(host)
    secret = os.environ.get(variable, "").strip()
    # A host with an underscore in its name could otherwise receive the secret of another host.
    if not secret or "_" in host:
        return None
    if not (secret.isprintable() and (":" in secret or secret.isascii())):
        raise InputError(f"{variable} must be USER:PASSWORD or a token")
    user, colon, password = secret.partition(":")
    return _login(user, password, variable) if colon else _Credential(f"Bearer {secret}", variable)


def _read_netrc() -> _Netrc:
    # Given a path, the library also reads a file that other users can read, as it does for pip.
    path = os.path.expanduser(os.environ.get("NETRC") or "~/.netrc")  # noqa: PTH111
    try:
        hosts = netrc.netrc(path).hosts
    except FileNotFoundError:
        return _Netrc({})
    except OSError as error:
        return _Netrc({}, f"{path} cannot be read: {error.strerror}")
    except UnicodeError:
        return _Netrc({}, f"{path} is not UTF-8 text")
    except netrc.NetrcParseError as error:
        # The library's own message may quote a password.
        return _Netrc({}, f"{path} has a syntax error near line {error.lineno}")
    # The `default` entry would be sent to every host that an index links to.
    hosts.pop("default", None)
    credentials = {}
    for host, (user, _, password) in hosts.items():
        credentials[host.lower()] = _login(user, password or "", path)
    return _Netrc(credentials)


def _read_keyring(url: str, user: str) -> _Credential | None:
    """Run the `keyring` program, which has the user's backends. lockgen's own environment does not have them."""
    program = shutil.which("keyring")
    parts = urlsplit(without_credentials(url))
    if program is None or parts.netloc.startswith("-") or user.startswith("-"):
        return None
    # The backends for Google's and Azure's registries answer only to a URL. For a project's page, this is its index.
    parent_url = urljoin(parts.geturl(), ".." if parts.path.endswith("/") else ".")
    for service in dict.fromkeys([parent_url, parts.netloc, parts.hostname or ""]):
        try:
            # The backend for the Mac's keychain answers only if it is given a user.
            command = [program, "--mode=creds", "--output=json", "get", service, *filter(None, [user])]
            done = run_process(command, timeout=_KEYRING_SECONDS)
            answer = json.loads(done.stdout)
            return _login(answer["username"], answer["password"], "keyring")
        except OSError:
            return None
        except (ValueError, KeyError, TypeError):
            continue
    return None
