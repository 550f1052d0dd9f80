"""Adds to a draft the well-known distributions that a folder's code imports and no file declares."""

from __future__ import annotations

from dataclasses import replace

from packaging.utils import canonicalize_name

from lockgen.base.toml import Origin
from lockgen.code.modules import providers_of
from lockgen.code.scan import EXAMPLES_GROUP, Scan, Use
from lockgen.edit.entry import EITHER, Entry
from lockgen.edit.folder.manifests import Manifests
from lockgen.edit.importers.draft import CONSTRAINTS, OVERRIDES, Dependency, Draft
from lockgen.spec.model import MAIN_GROUP


def add_imported(draft: Draft, scan: Scan, manifests: Manifests) -> tuple[list[Dependency], list[Use]]:
    """Add the missing distributions. Return them, and the first import of each module that is not in the table."""
    entries = [dep for dep in draft.deps if dep.table not in (CONSTRAINTS, OVERRIDES)]
    entries += draft.export.packages if draft.export else ()
    declared = {canonicalize_name(dep.entry.name) for dep in entries}
    frozen = {str(canonicalize_name(dep.entry.name)): dep for dep in manifests.frozen}
    own = {manifests.package.name} if manifests.package else set()
    added: dict[str, Dependency] = {}
    unknown: dict[str, Use] = {}
    for use, group in _imports_with_groups(scan, manifests):
        well_known = providers_of(use.name)
        # A name like the module's counts only if one of the folder's own files has it.
        names = [*well_known, canonicalize_name(use.top_module)]
        if any(name in declared or name in added or name in own for name in names):
            continue
        origin = Origin(str(scan.folder / use.file), None if use.file.suffix == ".ipynb" else use.line)
        comment = f"imported by {use.file}"
        name = next((name for name in names if name in frozen), next(iter(well_known), None))
        if name is None:
            unknown.setdefault(use.top_module, use)
        elif name in frozen and not well_known:
            added[name] = replace(frozen[name], group=group, comment=comment)
        else:
            added[name] = Dependency(EITHER, Entry(name), origin, group, comment=comment)
    draft.deps += added.values()
    return list(added.values()), list(unknown.values())


def _imports_with_groups(scan: Scan, manifests: Manifests) -> list[tuple[Use, str]]:
    """Return each third-party import with its group. The main code's imports come first."""
    groups = {}
    for file in scan.imports:
        groups[file] = scan.group_of(file)
        # Beside a package, these folders hold uses of it, which need more than the package does.
        if manifests.package and groups[file] == MAIN_GROUP and file.parts[0] in ("experiments", "scripts"):
            groups[file] = EXAMPLES_GROUP
    uses = sorted(scan.third_party_imports(), key=lambda use: (len(use.file.parts), use.file.suffix != ".py"))
    order = (MAIN_GROUP, "test", EXAMPLES_GROUP, "docs")
    return sorted(((use, groups[use.file]) for use in uses), key=lambda pair: order.index(pair[1]))
