"""Which rules changed a solution, as opposed to merely agreeing with it."""

from __future__ import annotations

from collections.abc import Iterator

from lockgen.base.names import name_in
from lockgen.solver.engine.needs import CondaNeed, Need
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.solver.engine.solution import Solution
from lockgen.solver.engine.terms import subject_of
from lockgen.solver.explain.held_back import newer_ranks
from lockgen.spec.rules.model import Rule


def rules_that_changed(solution: Solution) -> list[Rule]:
    found = [*_by_refusing(solution), *_by_dropping(solution)]
    for demand in solution.demands:
        need = demand.need
        if isinstance(need.why, Rule):
            changed = _caps_conda(solution, need) if isinstance(need, CondaNeed) else _bites(solution, need)
            found += [need.why] if changed else []
    return list({rule.id: rule for rule in found}.values())


def _without_rules(solution: Solution, name: str) -> list[Need]:
    return [need for _, need in solution.demands_on(name) if not isinstance(need.why, Rule)]


def _preferable(solution: Solution, name: str) -> int:
    """The candidates that would beat the chosen one, going by metadata and the spec alone."""
    project, chosen = solution.state.projects[name], solution.chosen[name]
    mask = newer_ranks(project, chosen) | ((1 << project.ranking.rank[chosen]) - 1)
    for need in _without_rules(solution, name):
        mask &= project.ranking.mask(need)
    return mask


def _bites(solution: Solution, need: Need) -> bool:
    node = solution.graph.base(need.name)
    if need.name not in solution.chosen or node is None or node.project is None:
        return False
    others = [each for each in _without_rules(solution, need.name) if not each.optional]
    conda_name = solution.chosen[need.name].conda_name
    there_anyway = others or conda_name in solution.needed_by_conda
    if not need.optional and (not there_anyway or need.extras.difference(*(each.extras for each in others))):
        return True
    return bool(_preferable(solution, need.name) & ~mask_of(node.refusals) & ~node.project.ranking.mask(need))


def _caps_conda(solution: Solution, need: CondaNeed) -> bool:
    name = name_in(need.spec)
    return name in solution.conda and not solution.state.pool.usable(name)[0].matches(need.spec)


def _by_dropping(solution: Solution) -> Iterator[Rule]:
    reader = solution.state.reader
    for name, candidate in solution.chosen.items():
        if candidate.source != "conda" and any(rule.drop_requirements for rule in reader.book.naming(name)):
            needs = reader.requirements(solution.state.projects[name].metadata[candidate])
            for rule in reader.book.matching(subject_of(name, candidate)):
                if any(rule.drops(need.name) and need.name not in solution.chosen for need in needs):
                    yield rule


def _by_refusing(solution: Solution) -> Iterator[Rule]:
    graph = solution.graph
    for name in solution.chosen:
        project, node = solution.state.projects[name], graph.base(name)
        assert node
        for rank in ranks_in(_preferable(solution, name)):
            builds = project.builds.get(project.ranking.candidates[rank], [])
            refusals = [graph.conda_refusals.get(each) for each in builds] or [node.refusals.get(rank)]
            if all(refusals):
                yield from (each.rule for each in refusals if each and each.rule)
