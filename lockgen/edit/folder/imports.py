"""Adds to a draft what a folder's code imports or its check starts, where no file declares it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from packaging.utils import canonicalize_name

from lockgen.base.facts import facts
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Origin
from lockgen.code.modules import is_well_known, providers_of
from lockgen.code.scan import EXAMPLES_GROUP, Scan, Use
from lockgen.edit.entry import CONDA, EITHER, Entry
from lockgen.edit.folder.dumps import distribution_of
from lockgen.edit.folder.manifests import Manifests
from lockgen.edit.importers.conda_export import pinned_version
from lockgen.edit.importers.draft import CONSTRAINTS, OVERRIDES, Dependency, Draft
from lockgen.edit.importers.project import Choices
from lockgen.sources.pypi.releases import parse_version


def add_imported(
    draft: Draft, scan: Scan, manifests: Manifests, choices: Choices
) -> tuple[list[Dependency], list[Use]]:
    """Add the missing distributions. Return them, and the first import of each module that is not in the table."""
    entries = [dep for dep in draft.deps if dep.table not in (CONSTRAINTS, OVERRIDES)]
    entries += draft.export.packages if draft.export else ()
    declared = {canonicalize_name(dep.entry.name) for dep in entries}
    frozen = {distribution_of(dep): dep for dep in manifests.frozen}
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
        elif name in frozen:
            added[name] = replace(_entry_for(frozen[name], choices), group=group, comment=comment)
        else:
            added[name] = Dependency(EITHER, Entry(name), origin, group, comment=comment)
    for name in frozen.keys() & _started_by(choices.check) - declared - added.keys():
        added[name] = replace(_entry_for(frozen[name], choices), comment="the check starts it")
    for user in [*sorted(declared), *added]:
        for name in facts("backends").get(user, ()):
            if name in frozen and name not in declared and name not in added:
                group = added[user].group if user in added else MAIN_GROUP
                added[name] = replace(_entry_for(frozen[name], choices), group=group, comment=f"a backend of {user}")
    draft.deps += added.values()
    return list(added.values()), list(unknown.values())


def _entry_for(line: Dependency, choices: Choices) -> Dependency:
    """Return the entry for a line of a frozen file. The lock keeps its version, so the entry needs no pin."""
    name, version = distribution_of(line), pinned_version(line.entry)
    if line.entry.is_direct:
        return line
    # conda's name may be a stranger's on an index, so only a well-known distribution may come from there.
    if line.table == CONDA and not is_well_known(name):
        return replace(line, entry=line.entry.changed(build=None))
    bound = f"=={version.partition('+')[0]}" if version and not choices.will_lock and parse_version(version) else None
    entry = Entry.of(name, version=bound, marker=line.entry.text("marker")).changed(extras=line.entry.extras)
    return replace(line, table=EITHER if line.table == CONDA else line.table, entry=entry)


def _started_by(check: Sequence[str]) -> set[str]:
    """Return the names of the program that a check starts, and of the module that it runs with `python -m`."""
    program = next((word for word in check if word != "env" and "=" not in word), "")
    modules = [module.partition(".")[0] for option, module in pairwise(check) if option == "-m"]
    return {canonicalize_name(name) for word in (program, *modules) for name in (word, *providers_of(word))}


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
