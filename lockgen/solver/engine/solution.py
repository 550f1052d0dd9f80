"""Defines the two results of a solve: what was chosen, in terms of real packages, or a conflict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.base.facts import is_kind
from lockgen.base.names import name_in
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.encoding import Assignment, Encoding
from lockgen.solver.engine.graph import Edge, Edges, Graph, Node
from lockgen.solver.engine.needs import CondaNeed, Need, need_for
from lockgen.solver.engine.pool import meets_virtual_package
from lockgen.solver.engine.ranking import mask_of
from lockgen.solver.engine.request import Request
from lockgen.solver.engine.view import SolveView
from lockgen.sources.conda.package import CondaPackage, match_spec
from lockgen.spec.model import CondaEntry, PythonEntry

# A need belongs to a distribution or one of its extras, to a conda build, or (None) to the request itself.
Dependent = Node | CondaPackage | None


class ActiveNeed(NamedTuple):
    """Pairs a need that is in force in a solution with the package that has it."""

    dependent: Dependent
    need: Need | CondaNeed


class Solution:
    """Holds the candidates and conda builds that a round chose, and tells which needs are in force among them."""

    def __init__(self, graph: Graph, assignment: Assignment) -> None:
        self.graph = graph
        self.state = graph.state
        self.view = SolveView(graph.state)
        self.ranks = assignment.ranks
        self.conda = assignment.conda
        # For each chosen sdist or source tree, these are the wheels that build it, by name.
        self.build_environments: dict[Candidate, dict[str, Candidate]] = {}

    @property
    def request(self) -> Request:
        """Return what was asked, less the pins that a new day has released."""
        return self.state.request

    def candidate(self, node: Node) -> Candidate:
        """Return the candidate that was chosen for the node of a distribution or an extra."""
        assert node.project
        return node.project.ranking.candidates[self.ranks[node]]

    @cached_property
    def chosen(self) -> dict[str, Candidate]:
        """Return the candidate of each distribution. One that only conda packages need may be absent."""
        return {node.project.name: self.candidate(node) for node in self.ranks if node.project and not node.extra}

    @cached_property
    def nodes_of(self) -> dict[str, list[Node]]:
        """Return, by distribution, its own node and those of its extras."""
        found: dict[str, list[Node]] = {}
        for node in self.ranks:
            if node.project:
                found.setdefault(node.project.name, []).append(node)
        return found

    @cached_property
    def extras(self) -> dict[str, list[str]]:
        """Return, by distribution, the extras that are in use."""
        return {name: sorted({node.extra for node in nodes if node.extra}) for name, nodes in self.nodes_of.items()}

    @cached_property
    def active_needs(self) -> list[ActiveNeed]:
        """Return the needs that are in force, apart from the dependencies in conda packages' own records."""
        edges_of: list[tuple[Dependent, Edges]] = [(None, edges) for edges in self.graph.roots.values()]
        edges_of += [(node, node.options[rank]) for node, rank in self.ranks.items() if node.project]
        edges_of += [(package, tuple(self.graph.conda_edges.get(package, ()))) for package in self.conda.values()]
        found = (ActiveNeed(dependent, need) for dependent, edges in edges_of for need in self._needs_in(edges))
        return list(dict.fromkeys(found))

    def _needs_in(self, edges: Edges) -> Iterator[Need | CondaNeed]:
        for edge in edges:
            if not isinstance(edge, Edge):
                yield edge
            elif edge.node.project is None:
                yield from self._needs_in(edge.node.options[self.ranks[edge.node]])
            elif isinstance(edge.need, Need):
                yield edge.need

    @cached_property
    def needs_of(self) -> dict[Dependent, list[Need | CondaNeed]]:
        """Return the needs that are in force, by the package that has them."""
        found: dict[Dependent, list[Need | CondaNeed]] = {}
        for dependent, need in self.active_needs:
            found.setdefault(dependent, []).append(need)
        return found

    def needs_on(self, name: str) -> list[tuple[Dependent, Need]]:
        """Return the needs that are in force on one distribution, each with the package that has it."""
        return self._needs_by_name.get(name, [])

    @cached_property
    def _needs_by_name(self) -> dict[str, list[tuple[Dependent, Need]]]:
        found: dict[str, list[tuple[Dependent, Need]]] = {}
        for dependent, need in self.active_needs:
            if isinstance(need, Need):
                found.setdefault(need.name, []).append((dependent, need))
        return found

    def allowed(self, name: str) -> int:
        """Return the mask of a distribution's candidates that every need in force accepts."""
        ranking = self.state.projects[name].ranking
        mask = ranking.everything
        for _, need in self.needs_on(name):
            mask &= ranking.mask(need)
        return mask

    @cached_property
    def needed_by_conda(self) -> frozenset[str]:
        """Return the names that the chosen conda packages depend on."""
        return frozenset().union(*(package.needs for package in self.conda.values()))

    @cached_property
    def conda_depends(self) -> dict[CondaPackage, list[str]]:
        """Return each chosen build's dependencies, with the extras that are asked of it and its conditions applied."""
        virtual = self.request.target.virtual_packages()

        def holds(text: str) -> bool:
            name = name_in(text)
            if name in virtual:
                return meets_virtual_package(text, *virtual[name])
            return name in self.conda and self.conda[name].matches(text)

        # What an extra adds may ask for further extras, so this repeats until nothing is new.
        extras: dict[str, list[str]] = {}
        while True:
            found = {build: build.depends_with(extras.get(name, ()), holds) for name, build in self.conda.items()}
            with_extras = (text for texts in found.values() for text in texts if "extras" in text)
            new = set()
            for spec in filter(None, map(match_spec, with_extras)):
                name = spec.name.normalized
                new |= {(name, extra) for extra in spec.extras or () if extra not in extras.get(name, ())}
            if not new:
                return found
            for name, extra in sorted(new):
                extras.setdefault(name, []).append(extra)

    @cached_property
    def built(self) -> list[str]:
        """Return the main distribution of each recipe that will be built."""
        recipes = (name for name, candidate in self.chosen.items() if candidate.kind == "recipe")
        return sorted(name for name in recipes if self.state.projects[name].buildable.main == name)

    @property
    def fallbacks(self) -> list[str]:
        """Return the distributions that will be built only because no binary fits."""
        return [name for name in self.built if not self.state.projects[name].buildable.is_required]

    def conda_provider(self, name: str) -> CondaPackage | None:
        """Return the chosen conda build that provides a distribution, if there is one."""
        return self._conda_providers.get(name)

    @cached_property
    def _conda_providers(self) -> dict[str, CondaPackage]:
        read = self.state.contents.read
        return {name: package for package in reversed(self.conda.values()) for name in read.get(package, ())}

    @cached_property
    def distributions(self) -> set[str]:
        """Return the names of all distributions, including those that only conda packages need."""
        return {*self.chosen, *self._conda_providers}

    @property
    def is_mixed(self) -> bool:
        """Say whether there are compiled Python packages both from conda and as wheels."""

        def is_compiled(name: str, build: CondaPackage) -> bool:
            project = self.state.projects.get(name)
            wheel = project.listed.wheel_at(self.version_of(name)) if project else None
            return not build.is_noarch or bool(wheel and wheel.is_compiled_wheel)

        has_wheel = any(candidate.is_compiled_wheel for candidate in self.chosen.values())
        return has_wheel and any(is_compiled(name, build) for name, build in self._conda_providers.items())

    def needed_by(self, names: Iterable[str], *, through_undated: bool = True) -> set[str]:
        """Return the distributions that these need, directly or through others. What Python brings is left out."""
        seen: set[str | CondaPackage] = set()
        pending: list[str | CondaPackage] = list(names)
        while pending:
            item = pending.pop()
            holders: list[Dependent] = [*self.nodes_of.get(item, ())] if isinstance(item, str) else [item]
            needs = [need for holder in holders for need in self.needs_of.get(holder, ()) if not need.optional]
            conda_names = [name_in(need.spec) for need in needs if isinstance(need, CondaNeed)]
            following: list[str | CondaPackage] = [need.name for need in needs if isinstance(need, Need)]
            if isinstance(item, CondaPackage):
                conda_names += map(name_in, self.conda_depends[item])
                following += self.state.contents.read.get(item, ())
            elif item in self._conda_providers:
                following.append(self._conda_providers[item])
            following += [self.conda[name] for name in conda_names if name in self.conda and name != "python"]
            for other in set(following) - seen:
                if through_undated or not is_kind(other if isinstance(other, str) else other.name, "never-dated"):
                    seen.add(other)
                    pending.append(other)
        return {item for item in seen if isinstance(item, str)}

    def version_of(self, name: str) -> Version | None:
        """Return the version of a distribution, also if only conda packages need it. It is None if nothing does."""
        if name in self.chosen:
            return self.chosen[name].version
        provider = self.conda_provider(name)
        return self.state.contents.read[provider][name] if provider else None


@dataclass(frozen=True)
class Conflict:
    """A conflict says that there is no solution, whatever the unread candidates turn out to need."""

    graph: Graph
    encoding: Encoding

    @property
    def view(self) -> SolveView:
        """Return read-only access to what the solve found out."""
        return SolveView(self.graph.state)

    async def unmet_entries(self) -> dict[PythonEntry | CondaEntry, bool]:
        """Return the entries that no usable release meets, each with whether a release outside its bound is usable.

        This searches conda for the entries and ranks them anew, so the conflict cannot be explained afterwards.
        """
        state = self.graph.state
        unmet: dict[PythonEntry | CondaEntry, bool] = {}
        for conda_entry in state.request.wanted.conda_entries:
            if not state.pool.matching(str(conda_entry)):
                unmet[conda_entry] = bool(state.pool.usable(conda_entry.name))
        for entry in state.request.wanted.python_entries:
            project, need = state.projects[entry.name], need_for(entry)
            if entry.direct or project.ranking.mask(need) & project.ranking.ordinary_wheels:
                continue
            await state.contents.search([entry.name])
            state.rank(project)
            ranking = project.ranking
            usable = ~ranking.refused & ~mask_of(
                ranking.rank[banned] for banned in project.bans if banned in ranking.rank
            )
            if not ranking.mask(need) & usable:
                unmet[entry] = bool(ranking.mask(replace(need, specifier=SpecifierSet())) & usable)
        return unmet
