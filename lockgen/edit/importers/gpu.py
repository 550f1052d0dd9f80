"""Adapts files that were written for one NVIDIA machine: one target gets CUDA, and the others the plain packages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lockgen.base.errors import InputError
from lockgen.base.facts import is_kind
from lockgen.base.wording import listed
from lockgen.edit.entry import CONDA, Entry
from lockgen.edit.importers.draft import CONSTRAINTS, OVERRIDES, Dependency, Draft
from lockgen.spec.model import Index
from lockgen.spec.targets import numbers

_EXTRA = re.compile(r"(?:and-|with-)?cuda.*|cu\d+")
# A local version, and an index's folder, that say whether a build is for CUDA or for the CPU.
_LOCAL = re.compile(r"\+(cu[\w.]+|cpu)\b")
_INDEX = re.compile(r"/whl/(?:nightly/|test/)?(cu\d+|cpu)/?$")
GPU_TARGET = "{}-cuda"
DEFAULT_CUDA = "12.0"
# For each major version of CUDA, the oldest driver that runs all builds for it.
_DRIVERS = {"11": "11.8", "12": DEFAULT_CUDA, "13": "13.0"}


def assign_gpu_packages(draft: Draft, platforms: Sequence[str], chosen: str | None, *, keeps_cpu: bool = False) -> None:
    """Choose the platforms that get CUDA, and keep the GPU's packages off the other platforms.

    `chosen` is the CUDA version from the command line, if there is one. With `keeps_cpu`, a version that only the
    packages ask for goes to a second target, so that the platform still has one for the CPU.
    """
    gpu_capable = [platform for platform in platforms if not platform.startswith("osx")]
    stated = [platform for platform in gpu_capable if "cuda" in {**draft.floors, **draft.own_floors.get(platform, {})}]
    gpu_platforms = stated or (["linux-64"] if "linux-64" in gpu_capable else gpu_capable[:1])
    _tie_to_pytorch_index(draft)
    wishes = [(dep, cuda_version_of(draft, dep)) for dep in (*draft.deps, *draft.dumped)]
    asking = [dep for dep, version in wishes if version is not None]
    if asking and gpu_platforms and not (stated or chosen):
        version = max((version for _, version in wishes if version), key=numbers, default=DEFAULT_CUDA)
        if keeps_cpu:
            draft.second_target = gpu_platforms[0], version
        else:
            chosen = version
        origin, name = asking[0].origin, asking[0].entry.name
        where = GPU_TARGET.format(gpu_platforms[0]) if keeps_cpu else listed(gpu_platforms)
        text = f'{name} asks for CUDA, so {where} has cuda = "{version}"'
        draft.note(origin, f"{text} and other targets get the plain packages; --cuda sets what your driver offers")
    elif chosen and not gpu_platforms:
        raise InputError("--cuda needs a Linux or Windows platform")
    if chosen:
        draft.own_floors.update(
            {platform: {**draft.own_floors.get(platform, {}), "cuda": chosen} for platform in gpu_platforms}
        )
    whole, draft.deps = draft.deps, []
    for dep in whole:
        draft.deps += _split_by_gpu(draft, dep, frozenset(gpu_platforms), frozenset(platforms))


def _tie_to_pytorch_index(draft: Draft) -> None:
    """Make PyTorch's index serve only PyTorch's own packages, since it has no files for other machines."""
    for index in [*draft.indexes, *filter(None, [draft.default_index])]:
        kind = _INDEX.search(index.location)
        if index.explicit or not kind:
            continue
        tied = replace(index, name=index.name or f"pytorch-{kind[1]}", explicit=True)
        draft.indexes = [*(other for other in draft.indexes if other != index), tied]
        if index == draft.default_index:
            draft.default_index = Index("pypi")
        draft.notes = [note for note in draft.notes if note.id != f"index {index.location}"]
        draft.note(None, f"{index.location} serves only PyTorch's own packages, on the target that it is for")
        for at, dep in enumerate(draft.deps):
            is_own = is_kind(dep.entry.name, "pytorch") or f"+{kind[1]}" in (dep.entry.text("version") or "")
            if (
                is_own
                and dep.table not in (CONDA, CONSTRAINTS, OVERRIDES)
                and not (dep.entry.is_direct or dep.entry.text("index"))
            ):
                draft.deps[at] = replace(dep, entry=dep.entry.changed(index=tied.name))


def _index_kind(draft: Draft, entry: Entry) -> str:
    """Return the kind of PyTorch index that an entry is tied to, such as "cu121" or "cpu", or else ""."""
    for index in draft.indexes:
        kind = _INDEX.search(index.location)
        if kind and entry.text("index") in (index.name or "", index.location):
            return kind[1]
    return ""


def cuda_version_of(draft: Draft, dep: Dependency) -> str | None:
    """Return the CUDA version that an entry asks for, "" if any will do, or None if it asks for no GPU."""
    entry, version = dep.entry, dep.entry.text("version") or ""
    if dep.table in (CONSTRAINTS, OVERRIDES):
        return None
    own = re.match(r"[=>~]*(\d+)(\.\d+)?", version)
    if own and dep.table == CONDA and is_kind(entry.name, "cuda-toolkit"):
        return own[0].lstrip("=>~") if own[2] else _DRIVERS.get(own[1], "")
    if own and dep.table != CONDA and is_kind(entry.name, "versioned-as-cuda") and int(own[1]) >= 13:
        return f"{own[1]}.0"
    words = [
        *filter(_EXTRA.fullmatch, entry.extras),
        entry.name if is_kind(entry.name, "cuda") else "",
        *_LOCAL.findall(version),
        _index_kind(draft, entry),
        *re.findall(r"cuda[\d.]*", entry.text("build") or ""),
    ]
    words = [word for word in words if word not in ("", "cpu")]
    if found := re.search(r"cu(?:da)?-?(1\d)\.?(\d)?", " ".join(words)):
        return f"{found[1]}.{found[2]}" if found[2] else _DRIVERS.get(found[1], f"{found[1]}.0")
    return "" if words else None


def _split_by_gpu(
    draft: Draft, dep: Dependency, gpu_platforms: frozenset[str], platforms: frozenset[str]
) -> Iterator[Dependency]:
    """Yield an entry as it is for the GPU's platforms, and its plain form for the other platforms."""
    entry = dep.entry
    plain = entry.changed(
        extras=tuple(extra for extra in entry.extras if not _EXTRA.fullmatch(extra)),
        version=_LOCAL.sub("", entry.text("version") or ""),
        index=None if _index_kind(draft, entry) else entry.text("index"),
        build=None if "cuda" in (entry.text("build") or "") else entry.text("build"),
    )
    has_own_sources = draft.indexes or draft.find_links or draft.default_index != Index("pypi")
    if _LOCAL.search(entry.text("version") or "") and not has_own_sources:
        draft.warn(
            dep.origin,
            f"no file names an index with {entry.name} {entry.text('version')}, so any build of that release will do",
        )
        entry = entry.changed(version=plain.text("version"))
    is_gpu_only = is_kind(entry.name, "cuda")
    # A file that says itself where the entry applies is taken at its word.
    is_placed = bool(entry.text("marker")) and (is_gpu_only or _index_kind(draft, entry))
    if dep.table in (CONSTRAINTS, OVERRIDES):
        yield replace(dep, entry=plain)
    elif is_placed or (plain == entry and not is_gpu_only):
        yield replace(dep, entry=entry)
    elif draft.second_target:
        yield replace(dep, entry=entry, gpu=True)
        if not is_gpu_only:
            yield replace(dep, entry=plain, gpu=False)
    elif platforms & dep.platforms <= gpu_platforms:
        yield replace(dep, entry=entry)
    else:
        if gpu_platforms & dep.platforms or is_gpu_only:
            yield replace(dep, entry=entry, platforms=dep.platforms & gpu_platforms)
        if not is_gpu_only:
            yield replace(dep, entry=plain, platforms=dep.platforms - gpu_platforms)
