"""After a round: reading what the solver chose without knowing it, and what it may well choose next."""

from __future__ import annotations

import asyncio
from collections import Counter
from itertools import islice

from lockgen.solver.candidates import SOME_CONDA, Candidate
from lockgen.solver.knowledge import Knowledge
from lockgen.solver.look_ahead import LookAhead, Read
from lockgen.solver.project import Project
from lockgen.solver.ranking import mask_of, ranks_in
from lockgen.solver.solution import Solution
from lockgen.sources.conda_package import CondaPackage

_BATCH_SIZES = (1, 2, 4, 16, 64, 256, 512)
# An sdist has to be downloaded whole.
_SDISTS_IN_A_BATCH = 4


class Reading:
    def __init__(self, knowledge: Knowledge, look_ahead: LookAhead) -> None:
        self._knowledge, self._request, self._look_ahead = knowledge, knowledge.request, look_ahead
        self._visits: Counter[object] = Counter()

    async def catch_up(self, solution: Solution) -> bool:
        """False if all that was chosen had been read already."""
        knowledge = self._knowledge
        providers = knowledge.providers
        reads: list[Read] = []
        searches, unopened = [], []
        for name, candidate in solution.chosen.items():
            project = knowledge.projects[name]
            extras = solution.extras.get(name, [])
            if providers.is_searchable(name) and not self._request.build_python and _wants_conda(solution, project):
                searches.append(name)
            elif candidate.kind == "conda" and not knowledge.pool.is_open(candidate.conda_name):
                unopened.append(candidate.conda_name)
            elif project.is_unread(candidate):
                reads += [(project, each, extras) for each in self._batch(solution, project)]
            elif (
                extras and candidate not in project.metadata and solution.conda[candidate.conda_name] in providers.read
            ):
                reads.append((project, candidate, extras))
        builds = [each for package in solution.conda.values() for each in self._conda_batch(package)]
        if not (reads or searches or builds or unopened):
            return False
        # Conda facts change the rankings that the look-ahead uses, so they are applied only after it.
        await asyncio.gather(self._look_ahead.read(reads), *map(knowledge.sources.distributions, builds))
        await knowledge.pool.load(unopened)
        await providers.learn(builds)
        await providers.search(searches)
        return True

    def _batch_size(self, key: object) -> int:
        """A package that the solver keeps stepping back through is read in ever larger bites."""
        self._visits[key] += 1
        return _BATCH_SIZES[min(self._visits[key], len(_BATCH_SIZES)) - 1]

    def _batch(self, solution: Solution, project: Project) -> list[Candidate]:
        ranking = project.ranking
        chosen = solution.chosen[project.name]
        later = self._knowledge.root_mask(project) >> ranking.rank[chosen] << ranking.rank[chosen]
        allowed = solution.allowed(project.name)
        ranks = [*ranks_in(later & allowed), *ranks_in(later & ~allowed)]
        unread = (
            each
            for each in (ranking.candidates[rank] for rank in ranks)
            if each is chosen
            or (project.is_unread(each) and not (project.terms(each).refusal or each.is_yanked or each.is_prerelease))
        )
        batch = list(islice(unread, self._batch_size(project)))
        sdists = [each for each in batch if each.kind != "wheel"]
        return [each for each in batch if each not in sdists[_SDISTS_IN_A_BATCH:]]

    def _conda_batch(self, package: CondaPackage) -> list[CondaPackage]:
        providers = self._knowledge.providers
        if not providers.is_unread(package):
            return []
        siblings = self._knowledge.pool.usable(package.name)
        unread = filter(providers.is_unread, siblings[siblings.index(package) :])
        return list(islice(unread, max(1, self._batch_size(package.name) // 2)))


def _wants_conda(solution: Solution, project: Project) -> bool:
    """Is the index's offer poor enough that conda's should be looked at?"""
    chosen = solution.chosen[project.name]
    if chosen is SOME_CONDA or chosen.kind in ("sdist", "recipe") or chosen.is_yanked or chosen.is_prerelease:
        return True
    rank = project.ranking.rank[chosen]
    node = solution.graph.base(project.name)
    assert node
    lacking = [each for each, refusal in node.refusals.items() if each < rank and refusal.no_binary]
    return bool(lacking) and bool(mask_of(lacking) & solution.allowed(project.name))
