"""This module reads the user's settings from environment variables and a settings file. No lock depends on them."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

from lockgen.base.errors import InputError, SystemFault

_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_NUMBER_KEYS = (
    "http-retries",
    "http-timeout",
    "listing-seconds",
    "solve-seconds",
    "hint-seconds",
    "prove-seconds",
    "build-jobs",
    "trial-cache-mb",
    "trial-copy-mb",
)


def settings_path() -> Path:
    """Return the path of the user's settings file, which need not exist."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))  # noqa: PTH111
    return Path(os.environ.get("LOCKGEN_CONFIG") or folder / "lockgen/config.toml")


def setting(variable: str) -> str:
    """Return the value of a LOCKGEN_* variable or, if it is unset, of its key in the settings file, or else ""."""
    if text := os.environ.get(variable, "").strip():
        return text
    try:
        modified = settings_path().stat().st_mtime_ns
    except OSError as error:
        if os.environ.get("LOCKGEN_CONFIG"):
            raise InputError(f"LOCKGEN_CONFIG is {settings_path()}, which cannot be read: {error.strerror}") from error
        return ""
    return _read_settings(settings_path(), modified).get(variable, "")


@cache
def _read_settings(path: Path, modified: int) -> dict[str, str]:
    """Return the file's settings by the names of their variables. `modified` only keeps the cache fresh."""
    from lockgen.base.toml import Document

    document = Document(path)
    root, found = document.root, {}
    root.allow_only((*_NUMBER_KEYS, "cache-dir", "mirrors"))
    for key in _NUMBER_KEYS:
        number = root[key].raw
        least = 1 if key == "http-timeout" else 0
        if type(number) is int and least <= number < 10**8:
            found[key] = str(number)
        elif root[key].given:
            root[key].report(f"expected a whole number from {least} on, of up to 8 digits and without quotes")
    if folder := root["cache-dir"].text(free=True):
        found["cache-dir"] = str(path.parent / os.path.expanduser(folder))  # noqa: PTH111
    pairs = []
    for public, value in root["mirrors"].table().items():
        mirror = (value.text() or "").strip()
        pairs.append(f"{public}={mirror}")
        if not all(url.startswith(("http://", "https://")) and len(url.split()) == 1 for url in (public, mirror)):
            value.report("expected two http or https URLs", 'write "PUBLIC URL" = "MIRROR URL"')
    document.raise_problems()
    found["mirrors"] = " ".join(pairs)
    return {f"LOCKGEN_{key.upper().replace('-', '_')}": text for key, text in found.items()}


def number_setting(name: str, default: int) -> int:
    """Return a setting that is a whole number, given the name of its variable."""
    text = setting(name)
    if text and not (text.isascii() and text.isdigit() and len(text) <= 8):
        raise InputError(f'{name} is "{text}", which is not a whole number of up to 8 digits')
    return int(text) if text else default


def retries() -> int:
    """Return how many times a failed request is tried again."""
    return number_setting("LOCKGEN_HTTP_RETRIES", 4)


def timeout_seconds() -> int:
    """Return how long a server may stay silent before a request fails."""
    if seconds := number_setting("LOCKGEN_HTTP_TIMEOUT", 60):
        return seconds
    raise InputError("LOCKGEN_HTTP_TIMEOUT must be at least 1")


def certificate_file() -> str | None:
    """Return the file of certificate authorities that the user's variables name, if any."""
    for variable in _CERTIFICATE_VARIABLES:
        if path := os.environ.get(variable):
            return path
    return None


def certificate_variables() -> dict[str, str]:
    """Return the one variable from which rattler, uv and git take the user's certificate authorities."""
    bundle = certificate_file()
    return {"SSL_CERT_FILE": bundle} if bundle else {}


def solve_seconds() -> int:
    """Return how long a solve may take."""
    return number_setting("LOCKGEN_SOLVE_SECONDS", 1800)


def solve_timeout_error() -> SystemFault:
    """Return the error for a solve that ran out of time. It is a SystemFault, because a solution may exist."""
    return SystemFault(
        f"the solve took longer than {solve_seconds()} s",
        hint="what it fetched is cached, so try again; or add lower bounds, or raise LOCKGEN_SOLVE_SECONDS",
    )
