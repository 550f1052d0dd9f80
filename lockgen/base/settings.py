"""What the user's environment variables set, apart from credentials and mirrors."""

from __future__ import annotations

import os

from lockgen.base.errors import InputError, SystemFault

_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")


def number_setting(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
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


def out_of_time() -> SystemFault:
    """Not a NoSolutionError: a solution may well exist."""
    return SystemFault(
        f"the solve took longer than {solve_seconds()} s",
        hint="what it fetched is cached, so try again; or add lower bounds, or raise LOCKGEN_SOLVE_SECONDS",
    )
