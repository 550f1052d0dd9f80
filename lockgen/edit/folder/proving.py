"""Proves an imported folder, and writes what the proof had to change into its spec."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from rattler import Version, VersionSpec

from lockgen.base.errors import NoSolutionError
from lockgen.base.toml import Origin
from lockgen.base.wording import listed
from lockgen.code.scan import EXAMPLES_GROUP, group_by_path
from lockgen.edit.entry import CONDA, EITHER, Entry
from lockgen.edit.folder.importing import FolderImport
from lockgen.edit.importers.draft import OVERRIDES, Dependency
from lockgen.edit.saving import SpecChange
from lockgen.lock.model import Lock
from lockgen.project.proof import Mend
from lockgen.prove.learnt import without_rules
from lockgen.prove.proof import Revival, prove
from lockgen.solver.api import SolveOptions
from lockgen.solver.explain.outcome import Resolution
from lockgen.solving import solve
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec
from lockgen.spec.rules.load import learnt_path, read_rules


def prove_folder(imported: FolderImport, progress: Callable[[str], None]) -> SpecChange:
    """Search for versions with which the checks pass, and return the spec that keeps them. Raises CheckError.

    The search gets a spec without the files' pins, and starts from a lock that meets them. So it lifts a pin only if
    a check needs that.
    """
    offline = imported.project.choices.offline
    first = imported.change()
    unproven = solve(first.spec, previous=first.seed, offline=offline, progress=progress).lock
    # Examples often need large packages that the check does not, and every trial would install those.
    check_groups = {group_by_path(PurePosixPath(word)) for word in imported.project.choices.check}
    set_aside = {EXAMPLES_GROUP, "docs"} - check_groups
    entries = [_without_bound(dep) for dep in imported.draft.deps if dep.group not in set_aside]
    if imported.package:
        entries.append(replace(imported.package, lists_requirements=True).as_dependency())
    options = SolveOptions((unproven,), offline=offline, progress=progress, prove=True)
    proven = prove(imported.spec_for_search(entries), options, Revival())
    assert proven.proof
    lock, mends = proven.lock, {mend.package: mend for mend in proven.proof.mends}

    lifted = _lift_unmet_bounds(imported, lock, mends)
    added = [name for name, mend in mends.items() if mend.needed_by is None and mend.requirement == name]
    imported.draft.deps = [
        dep for dep in imported.draft.deps if dep.entry.name not in added or dep.group not in set_aside
    ]
    for name in added:
        reason = f"the check fails without it: {mends[name].error}"
        imported.draft.deps.append(Dependency(EITHER, Entry(name), Origin(str(first.spec.path)), comment=reason))
        imported.draft.note(None, f"added {name}, as {reason}")
    python = minor_of(lock.targets[0].python or imported.python)
    if python != imported.python:
        imported.set_python(python, f"the checks fail with {imported.python}")
    # What the spec now says itself needs no rule.
    in_spec = [mend for name, mend in mends.items() if mend.needed_by is None and name in (*lifted, *added)]
    proof = replace(proven.proof, mends=tuple(mend for mend in proven.proof.mends if mend not in in_spec))
    rules_text = without_rules(lock.learnt_rules or "", [mend.rule for mend in in_spec]) if proof.mends else None
    learnt = read_rules(learnt_path(first.spec.path), rules_text) if rules_text else ()

    def solve_as_written() -> tuple[Spec, Resolution]:
        spec = imported.change().spec
        spec = replace(spec, rules=(*spec.rules, *(rule for rule in learnt if rule not in spec.rules)))
        return spec, solve(spec, previous=lock, offline=offline, progress=progress)

    try:
        spec, final = solve_as_written()
    except NoSolutionError:
        groups = sorted({dep.group for dep in imported.draft.deps} & set_aside)
        if not groups:
            raise
        imported.draft.deps = [dep for dep in imported.draft.deps if dep.group not in groups]
        imported.draft.note(None, f"left out the group {listed(groups)}, which cannot go with the versions that pass")
        spec, final = solve_as_written()
    if [locked.proof for locked in final.lock.targets] != [locked.proof for locked in lock.targets]:
        # The spec as it is written has more or other packages than those that passed, so it needs its own proof.
        final = prove(spec, replace(options, previous=(final.lock,)), Revival(learnt_text=rules_text))
        assert final.proof
        proof = replace(final.proof, mends=(*proof.mends, *final.proof.mends), trials=proof.trials + final.proof.trials)
        rules_text = final.lock.learnt_rules or rules_text
    warnings = [note for note in proven.notes if note.level == "warning" and note not in final.notes]
    lock = replace(final.lock, learnt_rules=rules_text)
    solved = replace(final, lock=lock, proof=proof, notes=(*final.notes, *warnings))
    return replace(imported.change(), solved=solved, stored=first.stored)


def _without_bound(dep: Dependency) -> Dependency:
    return dep if dep.table == OVERRIDES else replace(dep, entry=dep.entry.changed(version=None))


def _lift_unmet_bounds(imported: FolderImport, lock: Lock, mends: dict[str, Mend]) -> list[str]:
    """Move each bound that the proven lock does not meet to the locked version. Return the packages' names."""
    lifted = []
    for dep in list(imported.draft.deps):
        name, bound = dep.entry.name, dep.entry.text("version")
        if not bound or dep.table == OVERRIDES:
            continue
        locked = _locked_versions(dep, lock)
        if dep.table == CONDA:
            is_met = all(VersionSpec(bound).matches(Version(version)) for version in locked)
        else:
            is_met = all(SpecifierSet(bound).contains(version, prereleases=True) for version in locked)
        if not is_met:
            lowest, highest = min(locked, key=Version), max(locked, key=Version)
            mend = mends.get(canonicalize_name(name))
            reason = f"it fails with {mend.error}" if mend else "the versions that pass the checks need that"
            imported.lift(
                name,
                dep.group,
                f"=={lowest}" if lowest == highest else f">={lowest},<={highest}",
                reason,
                only_gpu=bool(dep.gpu),
            )
            lifted.append(name)
    return lifted


def _locked_versions(dep: Dependency, lock: Lock) -> set[str]:
    name, versions = dep.entry.name, set()
    for locked in lock.targets:
        package = locked.conda_package(name) if dep.table == CONDA else locked.provider(name)
        if package and dep.is_for(locked.target):
            versions.add(package.version if dep.table == CONDA else package.distributions[name])
    return versions
