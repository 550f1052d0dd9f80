"""Files that were written for one NVIDIA machine: that target gets a `cuda`, and the others the plain packages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lockgen.base.errors import InputError
from lockgen.base.wording import listed
from lockgen.edit.entry import CONDA, Entry
from lockgen.edit.importers.draft import CONSTRAINTS, OVERRIDES, Dependency, Draft
from lockgen.spec.model import Index
from lockgen.spec.targets import numbers

_EXTRA = re.compile(r"(?:and-|with-)?cuda.*|cu\d+")
# A local version or an index's folder, for a build of one kind.
_LOCAL = re.compile(r"\+(cu[\w.]+|cpu)\b")
_INDEX = re.compile(r"/whl/(?:nightly/|test/)?(cu\d+|cpu)/?$")
# Packages that are of no use without a GPU, and mostly do not exist for a Mac.
_GPU_ONLY = re.compile(
    r"cuda(toolkit.*|-.+)?|cudnn|nccl|pytorch-(cuda|gpu)|cupy(-.+)?|jax-cuda\d+-.+|nvidia-(cu|nccl|nvjit|nvtx).*|.+-cu1\d"
)
# Those of them whose own version is CUDA's.
_TOOLKITS = re.compile(r"cuda(toolkit.*|-(version|toolkit|nvcc|runtime|cudart|compiler|libraries).*)?|pytorch-cuda")
_FROM_PYTORCH = ("torch", "torchvision", "torchaudio", "torchtext", "xformers")
_USUAL = "12.0"
# For a bare major version: the oldest driver that all builds for it run on.
_DRIVERS = {"11": "11.8", "12": _USUAL, "13": "13.0"}


def place_gpu(draft: Draft, platforms: Sequence[str], chosen: str | None) -> None:
    """`chosen` is the CUDA version from the command line."""
    able = [platform for platform in platforms if not platform.startswith("osx")]
    stated = [platform for platform in able if "cuda" in {**draft.floors, **draft.own_floors.get(platform, {})}]
    homes = stated or ["linux-64"] * ("linux-64" in able) or able[:1]
    _tie_to_pytorch_index(draft)
    signs = {dep.origin: (dep.entry.name, found) for dep in draft.deps if (found := _cuda_of(draft, dep)) is not None}
    if signs and homes and not (stated or chosen):
        chosen = max((found for _, found in signs.values() if found), key=numbers, default=_USUAL)
        origin, (name, _) = next(iter(signs.items()))
        text = f'{name} asks for CUDA, so {listed(homes)} has cuda = "{chosen}"'
        draft.note(origin, f"{text} and other targets get the plain packages; --cuda sets what your driver offers")
    elif chosen and not homes:
        raise InputError("--cuda needs a Linux or Windows platform")
    if chosen:
        draft.own_floors.update({home: {**draft.own_floors.get(home, {}), "cuda": chosen} for home in homes})
    draft.deps = [part for dep in draft.deps for part in _split(draft, dep, frozenset(homes), frozenset(platforms))]


def _tie_to_pytorch_index(draft: Draft) -> None:
    """It has no files for other machines, so it may supply only the entries that are tied to it."""
    for index in [*draft.indexes, *filter(None, [draft.default_index])]:
        if index.explicit or not (kind := _INDEX.search(index.location)):
            continue
        tied = replace(index, name=index.name or f"pytorch-{kind[1]}", explicit=True)
        draft.indexes = [*(other for other in draft.indexes if other != index), tied]
        if index == draft.default_index:
            draft.default_index = Index("pypi")
        draft.notes = [note for note in draft.notes if f"{index.location} is asked before" not in note.text]
        draft.note(None, f"{index.location} serves only PyTorch's own packages, on the target that it is for")
        for at, dep in enumerate(draft.deps):
            is_own = dep.entry.name in _FROM_PYTORCH or f"+{kind[1]}" in (dep.entry.text("version") or "")
            if (
                is_own
                and dep.table not in (CONDA, CONSTRAINTS, OVERRIDES)
                and not (dep.entry.is_direct or dep.entry.text("index"))
            ):
                draft.deps[at] = replace(dep, entry=dep.entry.changed(index=tied.name))


def _index_kind(draft: Draft, entry: Entry) -> str:
    indexes = (index for index in draft.indexes if entry.text("index") in (index.name or "", index.location))
    return next((kind[1] for index in indexes if (kind := _INDEX.search(index.location))), "")


def _cuda_of(draft: Draft, dep: Dependency) -> str | None:
    """The CUDA version that an entry asks for: empty for any, and None if it asks for no GPU."""
    entry, version = dep.entry, dep.entry.text("version") or ""
    if dep.table in (CONSTRAINTS, OVERRIDES):
        return None
    if dep.table == CONDA and _TOOLKITS.fullmatch(entry.name) and (own := re.match(r"[=>~]*(\d+)(\.\d+)?", version)):
        return own[0].lstrip("=>~") if own[2] else _DRIVERS.get(own[1], "")
    words = [
        *filter(_EXTRA.fullmatch, entry.extras),
        *filter(_GPU_ONLY.fullmatch, [entry.name]),
        *_LOCAL.findall(version),
        _index_kind(draft, entry),
        *re.findall(r"cuda[\d.]*", entry.text("build") or ""),
    ]
    words = [word for word in words if word not in ("", "cpu")]
    for found in filter(None, (re.search(r"cu(?:da)?-?(1\d)\.?(\d)?", word) for word in words)):
        return f"{found[1]}.{found[2]}" if found[2] else _DRIVERS.get(found[1], f"{found[1]}.0")
    return "" if words else None


def _split(draft: Draft, dep: Dependency, homes: frozenset[str], platforms: frozenset[str]) -> Iterator[Dependency]:
    entry = dep.entry
    plain = entry.changed(
        extras=tuple(extra for extra in entry.extras if not _EXTRA.fullmatch(extra)),
        version=_LOCAL.sub("", entry.text("version") or ""),
        index=None if _index_kind(draft, entry) else entry.text("index"),
        build=None if "cuda" in (entry.text("build") or "") else entry.text("build"),
    )
    if _LOCAL.search(entry.text("version") or "") and not (
        draft.indexes or draft.find_links or draft.default_index != Index("pypi")
    ):
        draft.warn(
            dep.origin,
            f"no file names an index with {entry.name} {entry.text('version')}, so any build of that release will do",
        )
        entry = entry.changed(version=plain.text("version"))
    is_gpu_only = _GPU_ONLY.fullmatch(entry.name)
    # A file that says itself where the entry applies is taken at its word.
    is_placed = bool(entry.text("marker")) and (is_gpu_only or _index_kind(draft, entry))
    if dep.table in (CONSTRAINTS, OVERRIDES):
        yield replace(dep, entry=plain)
    elif is_placed or platforms & dep.platforms <= homes or (plain == entry and not is_gpu_only):
        yield replace(dep, entry=entry)
    else:
        if homes & dep.platforms or is_gpu_only:
            yield replace(dep, entry=entry, platforms=dep.platforms & homes)
        if not is_gpu_only:
            yield replace(dep, entry=plain, platforms=dep.platforms - homes)
