"""Recognises a list that a tool dumped from somebody's whole environment, and reads the versions in it.

Such a list describes a machine, with its editor and whatever else was installed. It gives versions, but the entries are
only what the code needs.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import InvalidRequirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.facts import facts, is_kind
from lockgen.declared.metadata import parse_requirement
from lockgen.edit.entry import CONDA, PYPI
from lockgen.edit.importers.conda_export import pinned_version
from lockgen.edit.importers.draft import Dependency, Draft
from lockgen.sources.fetcher import Fetcher
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Index, Spec

# This many of a list's packages are enough to tell whether it holds their dependencies.
_SAMPLE = 24
# A dump may have lost a few lines by hand.
_SHARE_HELD = 0.9


def is_all_pinned(preview: Draft) -> bool:
    """Say whether a list gives an exact version for each package from an index, as far as `pip freeze` can."""
    from_index = [dep for dep in preview.deps if not dep.entry.is_direct]
    is_exact = (
        dep.table == PYPI and (pinned_version(dep.entry) or dep.entry.name in preview.built_by_conda)
        for dep in from_index
    )
    return bool(from_index) and all(is_exact)


def holds_its_dependencies(preview: Draft, imported: Collection[str], others: Sequence[Draft]) -> bool:
    """Say whether a list of pins has what its packages need, and so more than a person would write.

    `imported` are the distributions that the code uses itself, whose presence shows nothing. `others` are the
    folder's other files, which may name the index of its private packages.
    """
    if preview.built_by_conda:
        return True
    pinned = [dep for dep in preview.deps if pinned_version(dep.entry) and not is_kind(dep.entry.name, "linux")]
    drafts = (preview, *others)
    main = next((draft.default_index for draft in drafts if draft.default_index != Index("pypi")), Index("pypi"))
    indexes = tuple(dict.fromkeys([*(index for draft in drafts for index in draft.indexes), *filter(None, [main])]))
    spec = replace(
        Spec.default(),
        path=preview.folder / "spec",
        python=SpecifierSet(),
        indexes=indexes,
        find_links=tuple(dict.fromkeys(page for draft in drafts for page in draft.find_links)),
    )
    needed = asyncio.run(_requirements_of(spec, pinned[:: len(pinned) // _SAMPLE + 1], offline=preview.offline))
    # `pip freeze` leaves out the installer's own packages.
    needed -= {"pip", "setuptools", "wheel"}
    held = needed & {dep.entry.name for dep in preview.deps}
    return bool(held.difference(imported)) and len(held) >= _SHARE_HELD * len(needed)


async def _requirements_of(spec: Spec, pinned: Sequence[Dependency], *, offline: bool) -> set[str]:
    """Return what these releases need on every platform. One that its index has deleted says nothing."""
    needed: set[str] = set()

    async def read(sources: Fetcher, dep: Dependency) -> None:
        version = parse_version((pinned_version(dep.entry) or "").partition("+")[0])
        for release in await sources.releases(dep.entry.name):
            if release.version == version and release.wheels:
                for text in (await sources.metadata(release.wheels[0])).requires_with(""):
                    with suppress(InvalidRequirement):
                        requirement = parse_requirement(text)
                        needed.update([] if requirement.marker else [canonicalize_name(requirement.name)])

    async with Fetcher(spec, offline=offline) as sources:
        await asyncio.gather(*(read(sources, dep) for dep in pinned))
    return {name for name in needed if not is_kind(name, "cuda")}


def distribution_of(dep: Dependency) -> str:
    """Return the name that a line's package has on an index, if it is there at all."""
    name = canonicalize_name(dep.entry.name)
    if dep.table != CONDA:
        return name
    others = [other for other, names in facts("conda-names").items() if name in names and not is_kind(other, "cuda")]
    return others[0] if others else name.removesuffix("-base")
