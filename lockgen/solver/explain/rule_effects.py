"""Finds the rules that changed a solution, and says what each of them did."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from lockgen.base.names import name_in
from lockgen.base.wording import listed
from lockgen.project.learnt import learnt_headline
from lockgen.solver.engine import CondaNeed, Dependent, Need, Solution, mask_of, ranks_in, subject_of
from lockgen.solver.explain.held_back import newer_ranks
from lockgen.solver.explain.phrases import describe_package, describe_rule, describe_wanted, name_of
from lockgen.spec.rules.measured import measured_rules
from lockgen.spec.rules.model import Rule


@dataclass(frozen=True)
class RuleEffect:
    """Describes a rule that changed the result."""

    id: str
    reason: str
    targets: tuple[str, ...]
    # This sentence says what the rule did, and `about` has the packages that it concerns.
    text: str = ""
    about: frozenset[str] = frozenset()


def rule_effects(solution: Solution) -> list[RuleEffect]:
    """Return the effect of each rule without which the solution would have been different."""
    effects = [
        plain_effect(solution, rule, frozenset([name]), f"passed over {label}")
        for (rule, name), label in _first_refusals(solution).items()
    ]
    effects += [
        plain_effect(solution, rule, frozenset([name])) for rule, name in dict.fromkeys(_dropping_rules(solution))
    ]
    by_rule: dict[Rule, list[tuple[Dependent, Need | CondaNeed]]] = {}
    for dependent, need in solution.active_needs:
        if isinstance(need.why, Rule) and (_adds_a_package(solution, need) or _excludes_a_better_one(solution, need)):
            by_rule.setdefault(need.why, []).append((dependent, need))
    return [*(_effect_of_needs(solution, rule, needs) for rule, needs in by_rule.items()), *effects]


def plain_effect(solution: Solution, rule: Rule, about: frozenset[str], action: str = "") -> RuleEffect:
    """Return an effect that is told by the rule's own reason, after the `action` if one is given."""
    return _effect(solution, rule, about, f"{action}: {rule.reason}" if action else rule.reason)


def _effect(solution: Solution, rule: Rule, about: frozenset[str], text: str) -> RuleEffect:
    text = f"{text} ({describe_rule(rule, solution.request.spec)})"
    return RuleEffect(rule.id, rule.reason, (solution.request.target.name,), text, about)


def _effect_of_needs(solution: Solution, rule: Rule, needs: list[tuple[Dependent, Need | CondaNeed]]) -> RuleEffect:
    dependents = [dependent for dependent, _ in needs if dependent]
    about = frozenset([*map(name_of, dependents), *(name_in(str(need)) for _, need in needs)])
    added = dict.fromkeys(describe_wanted(need) for _, need in needs if _adds_a_package(solution, need))
    kept = dict.fromkeys(describe_wanted(need) for _, need in needs if not _adds_a_package(solution, need))
    if rule.learnt:
        return _effect(solution, rule, about, f"{'added' if added else 'kept'} {learnt_headline(rule)}")
    action = listed(f"{verb} {listed(bounds)}" for verb, bounds in (("added", added), ("kept", kept)) if bounds)
    if not dependents:
        return plain_effect(solution, rule, about, action)
    package = describe_package(solution, dependents[0])
    # The reason of a measured rule is the error that was seen without it, which would alarm after a good solve.
    if any(rule in measured_rules(name) for name in rule.package.names):
        return _effect(solution, rule, about, f"{action}, which {package} needs and does not declare")
    return plain_effect(solution, rule, about, f"{action} for {package}")


def _needs_without_rules(solution: Solution, name: str) -> list[Need]:
    return [need for _, need in solution.needs_on(name) if not isinstance(need.why, Rule)]


def _preferred_without_rules(solution: Solution, name: str) -> int:
    """Return the mask of the candidates that would beat the chosen one, going by metadata and the spec alone."""
    project, chosen = solution.view.projects[name], solution.chosen[name]
    mask = newer_ranks(project, chosen) | ((1 << project.ranking.rank[chosen]) - 1)
    for need in _needs_without_rules(solution, name):
        mask &= project.ranking.mask(need)
    return mask


def _adds_a_package(solution: Solution, need: Need | CondaNeed) -> bool:
    """Say whether a rule's need brings a distribution, or an extra of one, that nothing else asks for."""
    if isinstance(need, CondaNeed):
        return not need.optional and name_in(need.spec) not in solution.needed_by_conda
    if need.optional or need.name not in solution.chosen:
        return False
    others = [other for other in _needs_without_rules(solution, need.name) if not other.optional]
    is_there_anyway = others or solution.chosen[need.name].conda_name in solution.needed_by_conda
    return not is_there_anyway or bool(need.extras.difference(*(other.extras for other in others)))


def _excludes_a_better_one(solution: Solution, need: Need | CondaNeed) -> bool:
    """Say whether a rule's need rules out a usable candidate that would otherwise have been preferred."""
    if isinstance(need, CondaNeed):
        name = name_in(need.spec)
        builds = solution.view.conda_builds(name) if name in solution.conda else ()
        newest = next((build for build in builds if build not in solution.view.conda_refusals), None)
        return newest is not None and not newest.matches(need.spec)
    node = solution.graph.base(need.name)
    if need.name not in solution.chosen or node is None or node.project is None:
        return False
    usable = _preferred_without_rules(solution, need.name) & ~mask_of(node.refusals)
    return bool(usable & ~node.project.ranking.mask(need))


def _dropping_rules(solution: Solution) -> Iterator[tuple[Rule, str]]:
    """Yield each rule that dropped a requirement which nothing else brings, with the package that had it."""
    book, excluded = solution.view.rules, solution.request.spec.exclude
    for name, candidate in solution.chosen.items():
        if candidate.source != "conda" and any(rule.drop_requirements for rule in book.naming(name)):
            declared = {need.name for need in solution.view.declared_needs(name, candidate)}
            absent = declared - excluded - solution.chosen.keys()
            for rule in book.matching(subject_of(name, candidate)):
                if any(map(rule.drops, absent)):
                    yield rule, name


def _first_refusals(solution: Solution) -> dict[tuple[Rule, str], str]:
    """For each rule and distribution, name the best candidate that only the rule's refusal kept from winning."""
    graph, found = solution.graph, dict[tuple[Rule, str], str]()
    for name in solution.chosen:
        project, node = solution.view.projects[name], graph.base(name)
        assert node
        for rank in ranks_in(_preferred_without_rules(solution, name)):
            candidate = project.ranking.candidates[rank]
            builds = project.builds.get(candidate, [])
            refusals = [graph.conda_refusals.get(package) for package in builds] or [node.refusals.get(rank)]
            for refusal in refusals if all(refusals) else ():
                if refusal and refusal.rule:
                    label = f"conda's {name}" if builds else name
                    found.setdefault((refusal.rule, name), f"{label} {candidate.version}")
    return found
