"""Pre-releases and yanked files. They rank last, and stay only if the chosen packages justify them."""

from __future__ import annotations

from collections.abc import Sequence

from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.dates import AFTER_AS_OF
from lockgen.solver.engine.needs import Need, Reason, Refusal
from lockgen.solver.engine.project import Project
from lockgen.solver.engine.ranking import ranks_in
from lockgen.sources.pypi.releases import parse_version

_UNASKED = Refusal(Reason.PRERELEASE)
_YANKED = Refusal(Reason.YANKED)


def asks_for_prerelease(need: Need) -> bool:
    """`<2.0.dev0` and `!=2.0rc1` name a pre-release only to keep it out."""
    versions = (parse_version(clause.version) for clause in need.specifier if clause.operator not in ("<", "!="))
    return any(version and version.is_prerelease for version in versions)


def _pins_exactly(need: Need) -> bool:
    return any(clause.operator in ("==", "===") and not clause.version.endswith("*") for clause in need.specifier)


def ban_unjustified(project: Project, chosen: Candidate, active: Sequence[Need], known: Sequence[Need]) -> bool:
    """Ban the chosen candidate if the `active` needs do not justify it, and say whether that happened.

    Its like go with it, to save rounds, unless one of the `known` needs could justify them later.
    """
    ranking = project.ranking
    allowed = ranking.everything
    for need in active:
        allowed &= ranking.mask(need)
    if chosen.is_yanked and not any(map(_pins_exactly, active)):
        refusal, justifies, alike = _YANKED, _pins_exactly, ranking.select(lambda candidate: candidate.is_yanked)
    elif chosen.is_prerelease and not any(map(asks_for_prerelease, active)) and _has_final(project, chosen, allowed):
        refusal, justifies = _UNASKED, asks_for_prerelease
        alike = allowed & ranking.select(lambda candidate: candidate.is_prerelease and candidate.source == "pypi")
    else:
        return False
    for need in known:
        if justifies(need):
            alike &= ~ranking.mask(need)
    for candidate in (chosen, *(ranking.candidates[rank] for rank in ranks_in(alike))):
        if not candidate.refusal:
            project.bans[candidate] = refusal
    return True


def _has_final(project: Project, chosen: Candidate, allowed: int) -> bool:
    """A usable final release, or any later one: an early pre-release is often only there to hold the name."""
    candidates = (project.ranking.candidates[rank] for rank in ranks_in(allowed))
    return any(
        not project.terms(candidate).refusal or (chosen.version and candidate.version > chosen.version)
        for candidate in candidates
        if candidate.version and not candidate.is_prerelease and not candidate.is_yanked
        if project.terms(candidate).refusal != AFTER_AS_OF
    )
