"""This module turns a channel's name into its URL, and guesses which conda packages hold a Python distribution.

A guess is always confirmed by reading the package.
"""

from __future__ import annotations

from pathlib import Path

from rattler import Channel
from rattler.exceptions import InvalidChannelError

from lockgen.base.errors import InputError
from lockgen.base.facts import facts
from lockgen.base.locations import absolute_url, is_url

_PATTERNS = ("python-{}", "{}-python", "py{}", "py-{}", "{}-py", "{}-base", "{}-core")


def channel_url(channel: str, folder: Path) -> str:
    """Return the URL of a channel, given its name, its URL or a path relative to `folder`."""
    if channel.startswith(".") or is_url(channel):
        return absolute_url(channel, folder).rstrip("/") + "/"
    try:
        return str(Channel(channel).base_url)
    except InvalidChannelError as error:
        raise InputError(f'"{channel}" is not a channel: {error}') from error


def likely_names(distribution: str) -> tuple[str, ...]:
    """Return the normalised names of the conda packages that probably hold the distribution: its own, then aliases."""
    return (distribution, *facts("conda-names").get(distribution, ()))


def possible_names(distribution: str) -> tuple[str, ...]:
    """Return less likely names, such as `python-NAME`. Reading one build of each is enough to tell."""
    return tuple(pattern.format(distribution) for pattern in _PATTERNS)
