"""Guessing which conda packages might hold a distribution. A guess is always confirmed by reading."""

from __future__ import annotations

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


def likely_names(distribution: str) -> tuple[str, ...]:
    """Normalised names of which any build may hold the distribution."""
    return (distribution, *_ALIASES.get(distribution, ()))


def possible_names(distribution: str) -> tuple[str, ...]:
    """Normalised names that are worth a look at one build."""
    return tuple(pattern.format(distribution) for pattern in _PATTERNS)
