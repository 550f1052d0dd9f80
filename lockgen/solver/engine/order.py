"""The order in which the solver settles the spec's entries. What comes first gets its newest version."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.names import name_in
from lockgen.solver.engine.encoding import Assignment, Encoding
from lockgen.solver.engine.graph import Edge, Graph
from lockgen.solver.engine.needs import CondaNeed, Need
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.solver.engine.state import SolveState, python_needs


class Priorities:
    """Conda entries, the versions of the other entries, the locked sources, the entries' sources, then Python and pip.

    Dependents go before their dependencies: the newest NumPy must not push TensorFlow back to a
    release that merely forgot to cap it. The order in the spec plays no part.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        entries = _ordered_entries(graph)
        versions = (entry if isinstance(entry, CondaNeed) else graph.version_choice(entry) for entry in entries)
        sources = (graph.allowed_by_roots(entry) for entry in entries if isinstance(entry, str))
        self._versions, self._sources = list(filter(None, versions)), list(sources)
        self.roots = [*self._versions, *self._sources, *(edge for edges in graph.roots.values() for edge in edges)]

    async def enforce(self, encoding: Encoding, assignment: Assignment) -> Assignment:
        """Make each step as good as it can be, given those before it.

        The solver follows the order of its roots only until it meets a conflict.
        """
        settled: list[Edge | CondaNeed] = []
        assignment = await self._settle(self._versions, settled, encoding, assignment)
        assignment = await self._keep_sources(settled, encoding, assignment)
        return await self._settle(self._sources, settled, encoding, assignment)

    async def _keep_sources(
        self, settled: list[Edge | CondaNeed], encoding: Encoding, assignment: Assignment
    ) -> Assignment:
        """A locked distribution moves between conda and a wheel only if some entry's version needs that."""
        pins, kept = self._graph.state.request.pins, []
        for name, pinned in sorted(pins.distributions.items()):
            if (node := self._graph.base(name)) and node.project and node.project.builds and not pins.sources_released:
                candidates = node.project.ranking.candidates
                same = mask_of(rank for rank, candidate in enumerate(candidates) if candidate.source == pinned.source)
                kept.append(Edge(node, same, Need(name, SpecifierSet(), optional=True)))

        def holds(edge: Edge) -> bool:
            return edge.node not in assignment.ranks or bool(edge.mask >> assignment.ranks[edge.node] & 1)

        settled += [edge for edge in kept if holds(edge)]
        for edge in [edge for edge in kept if not holds(edge)]:
            if better := assignment if holds(edge) else await encoding.solve([*settled, edge, *self.roots]):
                assignment = better
                settled.append(edge)
        return assignment

    async def _settle(
        self,
        steps: Sequence[Edge | CondaNeed],
        settled: list[Edge | CondaNeed],
        encoding: Encoding,
        assignment: Assignment,
    ) -> Assignment:
        for step in steps:
            while better := self._better(step, assignment, encoding):
                improved = await encoding.solve([*settled, better, *self.roots])
                if improved is None:
                    break
                assignment = improved
            if isinstance(step, Edge):
                settled.append(Edge(step.node, 1 << assignment.ranks[step.node]))
            else:
                package = assignment.conda[name_in(step.spec)]
                settled.append(CondaNeed(f"{package.name} =={package.version}"))
        return assignment

    def _better(self, step: Edge | CondaNeed, assignment: Assignment, encoding: Encoding) -> Edge | CondaNeed | None:
        if isinstance(step, Edge):
            mask = step.mask & encoding.viable[step.node] & ((1 << assignment.ranks[step.node]) - 1)
            return Edge(step.node, mask) if mask else None
        state = self._graph.state
        chosen = assignment.conda[name_in(step.spec)]
        builds = state.pool.matching(step.spec)
        pin = state.request.pins.conda.get(chosen.name)
        if pin and pin.version == chosen.version:
            return None
        # A build with tracked features is one that its channel wants picked last.
        newer = any(
            package.record.version > chosen.record.version and not package.record.track_features for package in builds
        )
        if pin and any(package.version == pin.version for package in builds):
            return CondaNeed(f"{chosen.name} =={pin.version}" + (f"|>{chosen.version}" if newer else ""))
        return CondaNeed(f"{chosen.name} >{chosen.version}") if newer else None


def _ordered_entries(graph: Graph) -> list[CondaNeed | str]:
    state = graph.state
    released = state.request.pins.released
    entries: list[CondaNeed | str] = [
        *(need for need in graph.roots if isinstance(need, CondaNeed) and need.why and not need.optional),
        *sorted({need.name for need in graph.roots if isinstance(need, Need) and not (need.optional or need.pythons)}),
    ]
    reach = {entry: _reach(state, entry) for entry in entries}

    def key(entry: CondaNeed | str) -> tuple[bool, bool, int]:
        name = _name(entry)
        dependents = {_name(other) for other in entries if name in reach[other]} - {name}
        being_upgraded = name in released and dependents <= released
        return not being_upgraded, isinstance(entry, str), len(dependents)

    return sorted(entries, key=key)


def _name(entry: CondaNeed | str) -> str:
    return canonicalize_name(name_in(entry.spec)) if isinstance(entry, CondaNeed) else entry


def _reach(state: SolveState, entry: CondaNeed | str) -> set[str]:
    """The normalised names that an entry's likeliest candidates lead to."""
    seen: set[str | tuple[str]] = set()
    # A distribution is a name, and a conda package a name in a tuple.
    pending: list[str | tuple[str]] = [(name_in(entry.spec),) if isinstance(entry, CondaNeed) else entry]
    while pending:
        item = pending.pop()
        if item not in seen:
            seen.add(item)
            if isinstance(item, str):
                pending += _likely_needs(state, item)
            else:
                pending += [(name,) for package in state.pool.usable(item[0])[:1] for name in package.needs]
    return {item if isinstance(item, str) else canonicalize_name(item[0]) for item in seen}


def _likely_needs(state: SolveState, name: str) -> list[str | tuple[str]]:
    project = state.projects.get(name)
    for rank in ranks_in(state.root_mask(project) if project else 0):
        assert project
        candidate = project.ranking.candidates[rank]
        if candidate.kind == "conda":
            return [(candidate.conda_name,)]
        terms = project.terms(candidate)
        if not terms.refusal and not project.is_unread(candidate):
            return [need.name for need in python_needs(terms.needs) if not need.optional and need.why is None]
    return []
