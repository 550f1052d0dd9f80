"""Decides the order in which the solver settles the spec's entries. What comes first gets its best version."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.bisection import Bisection
from lockgen.base.names import name_in
from lockgen.solver.engine.dates import YEAR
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
        self._settled: list[Step] = []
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
        settled = self._settled = []
        assignment = await self._settle(self._versions, settled, encoding, assignment)
        assignment = await self._keep_sources(settled, encoding, assignment)
        return await self._settle(self._sources, settled, encoding, assignment)

    async def enforce_days(self, encoding: Encoding, assignment: Assignment) -> Assignment:
        """After `enforce`, bring each of the other conda packages that has a day as near to it as it can be."""
        settled = self._settled
        while True:
            assignment = await self._settle_dated_conda(list(settled), encoding, assignment)
            # The old builds of a day pin old libraries, which can push another library back by many more years.
            for floor in self._floors_of_ancient_libraries(assignment):
                if improved := await encoding.solve([*settled, floor, *self.roots]):
                    settled.append(floor)
                    assignment = improved
                    break
            else:
                return assignment

    async def _settle_dated_conda(self, settled: list[Step], encoding: Encoding, assignment: Assignment) -> Assignment:
        """What is at its best already stays there, and of the rest, dependents go before their dependencies."""
        orders, pool = self._graph.conda_orders, self._graph.state.pool
        places = {name: orders[name].index(build.version) for name, build in assignment.conda.items() if name in orders}
        for name in sorted(places, key=lambda name: (places[name] > 0, places[name] and -len(pool.reachable([name])))):
            assignment = await self._nearest_conda_version(name, settled, encoding, assignment)
        return assignment

    def _floors_of_ancient_libraries(self, assignment: Assignment) -> Iterator[CondaNeed]:
        """Yield a floor for each native library that was out of date a year before the earliest day."""
        state = self._graph.state
        if state.days.earliest is None or self._graph.conda_orders.keys().isdisjoint(assignment.conda):
            return
        limit = state.days.earliest - YEAR
        for name, chosen in assignment.conda.items():
            built = chosen.record.timestamp
            if chosen.uses_python or name in state.request.pins.conda or (built and built.timestamp() > limit):
                continue
            newer = [build for build in state.pool.usable(name) if build.record.version > chosen.record.version]
            recent = [build for build in newer if build.record.timestamp and build.record.timestamp.timestamp() > limit]
            if recent:
                yield CondaNeed(f"{name} >={recent[-1].version}", optional=True)

    async def _nearest_conda_version(
        self, name: str, settled: list[Step], encoding: Encoding, assignment: Assignment
    ) -> Assignment:
        """Give a conda package the first version in its order that solves, and add that to `settled`."""
        if name not in assignment.conda:
            return assignment
        order = self._graph.conda_orders[name]

        def one_of(versions: Sequence[str]) -> CondaNeed:
            return CondaNeed(f"{name} {'|'.join(f'=={version}' for version in versions)}", optional=True)

        better = order.index(assignment.conda[name].version)
        bisection = Bisection(better)
        while bisection.open:
            # Mostly either the best version solves or no better one does, so those are asked first.
            at = next((at for at in (0, better - 1) if at in bisection.open), bisection.middle)
            improved = await encoding.solve([*settled, one_of(order[: at + 1]), *self.roots])
            bisection.record(at, improved is not None)
            assignment = improved or assignment
        settled.append(one_of(order[: bisection.first_yes + 1]))
        return assignment

    async def _settle(
        self, steps: Sequence[Step], settled: list[Step], encoding: Encoding, assignment: Assignment
    ) -> Assignment:
        """Improve each step until no better choice solves, and then add that choice to `settled`."""
        for step in steps:
            if isinstance(step, CondaNeed) and name_in(step.spec) in self._graph.conda_orders:
                assignment = await self._nearest_conda_version(name_in(step.spec), settled, encoding, assignment)
                continue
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
        for name, pinned in [] if pins.sources_released or pins.moves_to_wheels else sorted(pins.distributions.items()):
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
    named = {need.name for need in graph.roots if isinstance(need, Need) and not (need.optional or need.pythons)}
    for name, own in graph.state.own_needs.items():
        if graph.base(name) and not all(need.pythons for need, _ in own):
            named.add(name)
    entries: list[CondaNeed | str] = [
        *(need for need in graph.roots if isinstance(need, CondaNeed) and need.why and not need.optional),
        *sorted(named),
    ]
    names = {entry: _Package.of(entry).normalised for entry in entries}
    reachable = {entry: _reachable_names(graph.state, _Package.of(entry)) for entry in entries}

    def key(entry: CondaNeed | str) -> tuple[bool, bool, bool, bool, int]:
        name = names[entry]
        dependents = {names[other] for other in entries if name in reachable[other]} - {name}
        is_being_upgraded = name in released and dependents <= released
        # A package that needs nothing goes late, since an unread release of another entry may depend on it.
        needs_nothing = isinstance(entry, str) and reachable[entry] == {name}
        # An entry with no floor must not lift another off its floor merely by being at its newest release.
        is_lowered = name in graph.state.days.lowered
        return not is_being_upgraded, not is_lowered, isinstance(entry, str), needs_nothing, len(dependents)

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
