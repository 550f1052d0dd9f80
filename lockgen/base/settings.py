"""The user's settings: variables, and a file for those that are not set. No lock depends on them."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

from lockgen.base.errors import InputError, SystemFault

_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_NUMBERS = (
    "http-retries",
    "http-timeout",
    "listing-seconds",
    "solve-seconds",
    "hint-seconds",
    "prove-seconds",
    "build-jobs",
)


def settings_path() -> Path:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))  # noqa: PTH111
    return Path(os.environ.get("LOCKGEN_CONFIG") or folder / "lockgen/config.toml")


def setting(variable: str) -> str:
    """The variable's text or, if that is empty, what the file has in its place."""
    if text := os.environ.get(variable, "").strip():
        return text
    try:
        changed = settings_path().stat().st_mtime_ns
    except OSError as error:
        if os.environ.get("LOCKGEN_CONFIG"):
            raise InputError(f"LOCKGEN_CONFIG is {settings_path()}, which cannot be read: {error.strerror}") from error
        return ""
    return _read_settings(settings_path(), changed).get(variable, "")


@cache
def _read_settings(path: Path, changed: int) -> dict[str, str]:
    """Each key as the text of its variable."""
    from lockgen.base.toml import Document

    document = Document(path)
    root, found = document.root, {}
    root.allow_only((*_NUMBERS, "cache-dir", "mirrors"))
    for key in _NUMBERS:
        number, least = root[key].raw, int(key == "http-timeout")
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
    text = setting(name)
    if text and not (text.isascii() and text.isdigit() and len(text) <= 8):
        raise InputError(f'{name} is "{text}", which is not a whole number of up to 8 digits')
    return int(text) if text else default


def retries() -> int:
    return number_setting("LOCKGEN_HTTP_RETRIES", 4)


def timeout_seconds() -> int:
    if seconds := number_setting("LOCKGEN_HTTP_TIMEOUT", 60):
        return seconds
    raise InputError("LOCKGEN_HTTP_TIMEOUT must be at least 1")


def certificate_file() -> str | None:
    return next(filter(None, map(os.environ.get, _CERTIFICATE_VARIABLES)), None)


def solve_seconds() -> int:
    return number_setting("LOCKGEN_SOLVE_SECONDS", 1800)


def solve_timeout_error() -> SystemFault:
    """Not a NoSolutionError: a solution may well exist."""
    return SystemFault(
        f"the solve took longer than {solve_seconds()} s",
        hint="what it fetched is cached, so try again; or add lower bounds, or raise LOCKGEN_SOLVE_SECONDS",
    )
