"""Decides the order in which the solver settles the spec's entries. What comes first gets its newest version."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.names import name_in
from lockgen.solver.engine.encoding import Assignment, Encoding
from lockgen.solver.engine.graph import Edge, Graph
from lockgen.solver.engine.needs import CondaNeed, Need, python_needs
from lockgen.solver.engine.state import SolveState

Step = Edge | CondaNeed


class Priorities:
    """Settles conda entries, then the other entries' versions, the locked sources, the entries' sources, and the rest.

    Dependents go before their dependencies, because the newest NumPy must not push TensorFlow back to a release that
    merely forgot to cap it. The order in the spec plays no part.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._versions: list[Step] = []
        self._sources: list[Step] = []
        for entry in _ordered_entries(graph):
            if isinstance(entry, CondaNeed):
                self._versions.append(entry)
                continue
            version = graph.version_choice(entry)
            if version:
                self._versions.append(version)
            self._sources.append(graph.allowed_by_roots(entry))
        self.roots = [*self._versions, *self._sources, *(edge for edges in graph.roots.values() for edge in edges)]

    async def enforce(self, encoding: Encoding, assignment: Assignment) -> Assignment:
        """Make each step as good as it can be, given the steps before it.

        This is needed because the solver follows the order of its roots only until it meets a conflict.
        """
        settled: list[Step] = []
        assignment = await self._settle(self._versions, settled, encoding, assignment)
        assignment = await self._keep_sources(settled, encoding, assignment)
        return await self._settle(self._sources, settled, encoding, assignment)

    async def _settle(
        self, steps: Sequence[Step], settled: list[Step], encoding: Encoding, assignment: Assignment
    ) -> Assignment:
        """Improve each step until no better choice solves, and then add that choice to `settled`."""
        for step in steps:
            while better := self._better_choice(step, assignment, encoding):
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

    async def _keep_sources(self, settled: list[Step], encoding: Encoding, assignment: Assignment) -> Assignment:
        """Let a locked distribution move between conda and a wheel only if some entry's version needs that."""

        def holds(edge: Edge) -> bool:
            return edge.node not in assignment.ranks or bool(edge.mask >> assignment.ranks[edge.node] & 1)

        same_sources = self._edges_to_locked_sources()
        settled += [edge for edge in same_sources if holds(edge)]
        for edge in [edge for edge in same_sources if not holds(edge)]:
            # Restoring an earlier source may have restored this one as well.
            restored = assignment if holds(edge) else await encoding.solve([*settled, edge, *self.roots])
            if restored:
                assignment = restored
                settled.append(edge)
        return assignment

    def _edges_to_locked_sources(self) -> list[Edge]:
        pins = self._graph.state.request.pins
        edges = []
        for name, pinned in [] if pins.sources_released else sorted(pins.distributions.items()):
            node = self._graph.base(name)
            if node and node.project and node.project.builds:
                same_source = node.project.ranking.mask(Need(name, SpecifierSet(), source=pinned.source))
                edges.append(Edge(node, same_source, Need(name, SpecifierSet(), optional=True)))
        return edges

    def _better_choice(self, step: Step, assignment: Assignment, encoding: Encoding) -> Step | None:
        """Return a root that asks for something better than the step has now, or None if nothing is better."""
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
        has_newer = any(
            package.record.version > chosen.record.version and not package.record.track_features for package in builds
        )
        if pin and any(package.version == pin.version for package in builds):
            return CondaNeed(f"{chosen.name} =={pin.version}" + (f"|>{chosen.version}" if has_newer else ""))
        return CondaNeed(f"{chosen.name} >{chosen.version}") if has_newer else None


class _Package(NamedTuple):
    name: str
    is_conda: bool = False

    @classmethod
    def of(cls, entry: CondaNeed | str) -> _Package:
        return cls(name_in(entry.spec), is_conda=True) if isinstance(entry, CondaNeed) else cls(entry)

    @property
    def normalised(self) -> str:
        return canonicalize_name(self.name) if self.is_conda else self.name


def _ordered_entries(graph: Graph) -> list[CondaNeed | str]:
    """Return the conda entries and the names of the others. What is being upgraded comes first, then dependents."""
    released = graph.state.request.pins.released
    entries: list[CondaNeed | str] = [
        *(need for need in graph.roots if isinstance(need, CondaNeed) and need.why and not need.optional),
        *sorted({need.name for need in graph.roots if isinstance(need, Need) and not (need.optional or need.pythons)}),
    ]
    names = {entry: _Package.of(entry).normalised for entry in entries}
    reachable = {entry: _reachable_names(graph.state, _Package.of(entry)) for entry in entries}

    def key(entry: CondaNeed | str) -> tuple[bool, bool, int]:
        name = names[entry]
        dependents = {names[other] for other in entries if name in reachable[other]} - {name}
        is_being_upgraded = name in released and dependents <= released
        return not is_being_upgraded, isinstance(entry, str), len(dependents)

    return sorted(entries, key=key)


def _reachable_names(state: SolveState, start: _Package) -> set[str]:
    """Return the normalised names that a package's likeliest candidates lead to."""
    seen, pending = set(), [start]
    while pending:
        package = pending.pop()
        if package not in seen:
            seen.add(package)
            pending += _likely_dependencies(state, package)
    return {package.normalised for package in seen}


def _likely_dependencies(state: SolveState, package: _Package) -> list[_Package]:
    if package.is_conda:
        return [_Package(name, True) for newest in state.pool.usable(package.name)[:1] for name in newest.needs]
    project = state.projects.get(package.name)
    if project is None:
        return []
    for candidate in project.ranking.candidates_in(state.root_mask(project)):
        if candidate.kind == "conda":
            return [_Package(candidate.conda_name, True)]
        needs, refusal = project.dependencies(candidate)
        if not refusal and not project.is_unread(candidate):
            return [_Package(need.name) for need in python_needs(needs) if not need.optional and need.why is None]
    return []
