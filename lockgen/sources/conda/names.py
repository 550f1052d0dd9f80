"""What a name stands for in conda: a channel's address, and the packages that might hold a distribution.

The latter are guesses, and are always confirmed by reading.
"""

from __future__ import annotations

from pathlib import Path

from rattler import Channel
from rattler.exceptions import InvalidChannelError

from lockgen.base.errors import InputError
from lockgen.base.locations import absolute_url, is_url

# Only names that the patterns below miss.
_ALIASES = {
    "blosc": ("python-blosc",),
    "cupy-cuda11x": ("cupy-core", "cupy"),
    "cupy-cuda12x": ("cupy-core", "cupy"),
    "flatbuffers": ("python-flatbuffers",),
    "graphviz": ("python-graphviz",),
    "jax-cuda12-pjrt": ("jaxlib",),
    "jax-cuda12-plugin": ("jaxlib",),
    "jax-cuda13-pjrt": ("jaxlib",),
    "jax-cuda13-plugin": ("jaxlib",),
    "msgpack": ("msgpack-python",),
    "opencv-python": ("py-opencv", "libopencv"),
    "opencv-python-headless": ("py-opencv", "libopencv"),
    "pyqt5": ("pyqt",),
    "tables": ("pytables",),
    "torch": ("pytorch",),
}
_PATTERNS = ("python-{}", "{}-python", "py{}", "py-{}", "{}-py", "{}-base", "{}-core")


def channel_url(channel: str, folder: Path) -> str:
    if channel.startswith(".") or is_url(channel):
        return absolute_url(channel, folder).rstrip("/") + "/"
    try:
        return str(Channel(channel).base_url)
    except InvalidChannelError as error:
        raise InputError(f'"{channel}" is not a channel: {error}') from error


def likely_names(distribution: str) -> tuple[str, ...]:
    """Normalised names of which any build may hold the distribution."""
    return (distribution, *_ALIASES.get(distribution, ()))


def possible_names(distribution: str) -> tuple[str, ...]:
    """Normalised names that are worth a look at one build."""
    return tuple(pattern.format(distribution) for pattern in _PATTERNS)
