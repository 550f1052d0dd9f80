"""What a round chose, in terms of real packages."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from packaging.version import Version
from rattler import BuildString, PackageRecord

from lockgen.base.names import name_in
from lockgen.lock.model import BuildRequirement
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.encoding import Assignment
from lockgen.solver.engine.graph import Edge, Edges, Graph, Node
from lockgen.solver.engine.needs import CondaNeed, Need
from lockgen.sources.conda.package import CondaPackage, match_spec

# Who has a need: a distribution or its extra, a conda build, or (None) the spec.
Holder = Node | CondaPackage | None


class Demand(NamedTuple):
    holder: Holder
    need: Need | CondaNeed


class Solution:
    def __init__(self, graph: Graph, assignment: Assignment) -> None:
        self.graph = graph
        self.state = graph.state
        self.request = graph.state.request
        self.ranks = assignment.ranks
        self.conda = assignment.conda
        self.build_requirements: dict[Candidate, tuple[BuildRequirement, ...]] = {}

    def candidate(self, node: Node) -> Candidate:
        assert node.project
        return node.project.ranking.candidates[self.ranks[node]]

    @cached_property
    def chosen(self) -> dict[str, Candidate]:
        """By distribution. Those that only conda packages need may be absent; `version_of` knows them too."""
        return {node.project.name: self.candidate(node) for node in self.ranks if node.project and not node.extra}

    @cached_property
    def extras(self) -> dict[str, list[str]]:
        found: dict[str, set[str]] = {}
        for node in self.ranks:
            if node.project and node.extra:
                found.setdefault(node.project.name, set()).add(node.extra)
        return {name: sorted(extras) for name, extras in found.items()}

    @cached_property
    def demands(self) -> list[Demand]:
        """The needs in force, apart from conda packages' own dependencies."""
        holders: list[tuple[Holder, Edges]] = [(None, edges) for edges in self.graph.roots.values()]
        holders += [(node, node.options[rank]) for node, rank in self.ranks.items() if node.project]
        holders += [(package, tuple(self.graph.conda_edges.get(package, ()))) for package in self.conda.values()]
        return list(dict.fromkeys(Demand(holder, need) for holder, edges in holders for need in self._needs(edges)))

    def _needs(self, edges: Edges) -> Iterator[Need | CondaNeed]:
        for edge in edges:
            if not isinstance(edge, Edge):
                yield edge
            elif edge.node.project is None:
                yield from self._needs(edge.node.options[self.ranks[edge.node]])
            elif isinstance(edge.need, Need):
                yield edge.need

    @cached_property
    def _demands_by_name(self) -> dict[str, list[tuple[Holder, Need]]]:
        found: dict[str, list[tuple[Holder, Need]]] = {}
        for demand in self.demands:
            if isinstance(demand.need, Need):
                found.setdefault(demand.need.name, []).append((demand.holder, demand.need))
        return found

    @cached_property
    def demands_of(self) -> dict[Holder, list[Need | CondaNeed]]:
        found: dict[Holder, list[Need | CondaNeed]] = {}
        for holder, need in self.demands:
            found.setdefault(holder, []).append(need)
        return found

    @cached_property
    def nodes_of(self) -> dict[str, list[Node]]:
        """By distribution, its own node and those of its extras."""
        found: dict[str, list[Node]] = {}
        for node in self.ranks:
            if node.project:
                found.setdefault(node.project.name, []).append(node)
        return found

    @cached_property
    def needed_by_conda(self) -> frozenset[str]:
        """The names that the chosen conda packages depend on."""
        return frozenset().union(*(package.needs for package in self.conda.values()))

    @cached_property
    def conda_depends(self) -> dict[CondaPackage, list[str]]:
        """Each chosen build's dependencies that are in force."""
        virtual = self.request.target.virtual_packages()

        def holds(text: str) -> bool:
            name, spec = name_in(text), match_spec(text)
            if spec and name in virtual:
                return spec.matches(PackageRecord(name, virtual[name][0], BuildString(virtual[name][1]), 0, "noarch"))
            return name in self.conda and self.conda[name].matches(text)

        extras: dict[str, list[str]] = {}
        while True:
            found = {build: build.depends_with(extras.get(name, ()), holds) for name, build in self.conda.items()}
            specs = filter(None, (match_spec(text) for texts in found.values() for text in texts if "extras" in text))
            asked = {(spec.name.normalized, extra) for spec in specs for extra in spec.extras or ()}
            if not (new := sorted((name, extra) for name, extra in asked if extra not in extras.get(name, ()))):
                return found
            for name, extra in new:
                extras.setdefault(name, []).append(extra)

    def demands_on(self, name: str) -> list[tuple[Holder, Need]]:
        return self._demands_by_name.get(name, [])

    def allowed(self, name: str) -> int:
        """The ranks that every need in force accepts."""
        ranking = self.state.projects[name].ranking
        mask = ranking.everything
        for _, need in self.demands_on(name):
            mask &= ranking.mask(need)
        return mask

    @cached_property
    def built(self) -> list[str]:
        """The distributions that name a recipe to be built."""
        recipes = (name for name, candidate in self.chosen.items() if candidate.kind == "recipe")
        return sorted(name for name in recipes if self.state.projects[name].buildable.main == name)

    @property
    def fallbacks(self) -> list[str]:
        """Those of them that the spec did not insist on."""
        return [name for name in self.built if not self.state.projects[name].buildable.insisted]

    def conda_providers(self, name: str) -> list[CondaPackage]:
        return [package for package in self.conda.values() if name in self.state.provisions.read.get(package, ())]

    def version_of(self, name: str) -> Version | None:
        if name in self.chosen:
            return self.chosen[name].version
        return next((self.state.provisions.read[package][name] for package in self.conda_providers(name)), None)

    def describe(self, holder: Node | CondaPackage) -> str:
        if isinstance(holder, CondaPackage):
            return f"conda's {holder.name} {holder.version}"
        assert holder.project
        return f"{holder.project.name}{f'[{holder.extra}]' if holder.extra else ''} {self.candidate(holder).version}"
