"""Bans pre-releases and yanked files. They rank last, and may stay only if the chosen packages justify them."""

from __future__ import annotations

from collections.abc import Sequence

from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.needs import Need, Reason, Refusal
from lockgen.solver.engine.project import Project
from lockgen.sources.pypi.releases import parse_version


def asks_for_prerelease(need: Need) -> bool:
    """Say whether a need names a pre-release. `<2.0.dev0` and `!=2.0rc1` do not count, since they keep one out."""
    versions = (parse_version(clause.version) for clause in need.specifier if clause.operator not in ("<", "!="))
    return any(version and version.is_prerelease for version in versions)


def _pins_exactly(need: Need) -> bool:
    return any(clause.operator in ("==", "===") and not clause.version.endswith("*") for clause in need.specifier)


def ban_unjustified(project: Project, chosen: Candidate, active: Sequence[Need], known: Sequence[Need]) -> bool:
    """Ban the chosen candidate if the `active` needs do not justify it, and say whether that happened.

    To save rounds, similar candidates are banned with it, unless one of the `known` needs could justify them later.
    """
    ranking = project.ranking
    allowed = ranking.everything
    for need in active:
        allowed &= ranking.mask(need)
    if chosen.is_yanked and not any(map(_pins_exactly, active)):
        refusal, justifies = Refusal(Reason.YANKED), _pins_exactly
        similar = ranking.select(lambda candidate: candidate.is_yanked)
    elif chosen.is_prerelease and not any(map(asks_for_prerelease, active)) and _has_final(project, chosen, allowed):
        refusal, justifies = Refusal(Reason.PRERELEASE), asks_for_prerelease
        similar = allowed & ranking.select(lambda candidate: candidate.is_prerelease and candidate.source == "pypi")
    else:
        return False
    for need in known:
        if justifies(need):
            similar &= ~ranking.mask(need)
    for candidate in (chosen, *ranking.candidates_in(similar)):
        if not candidate.refusal:
            project.bans[candidate] = refusal
    return True


def _has_final(project: Project, chosen: Candidate, allowed: int) -> bool:
    """Say whether a final release is usable, or is later. An early pre-release often only reserves the name."""
    if project.preference.aim and project.preference.wants_prereleases:
        return False  # It had no final release yet on its day.
    for candidate in project.ranking.candidates_in(allowed):
        if candidate.version is None or candidate.is_prerelease or candidate.is_yanked:
            continue
        refusal = project.dependencies(candidate).refusal
        is_later = chosen.version is not None and candidate.version > chosen.version
        if refusal is None or is_later:
            return True
    return False
