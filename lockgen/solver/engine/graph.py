"""One round's problem: choices (nodes), their options, and what each option demands of other nodes.

The SAT encoding and the explanation of a failure are both read off this graph.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

from lockgen.base.names import name_in
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.dates import AFTER_AS_OF
from lockgen.solver.engine.needs import AnyNeed, CondaNeed, Need, OneOf, Refusal
from lockgen.solver.engine.project import Project
from lockgen.solver.engine.pythons import python_spec
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.solver.engine.state import SolveState
from lockgen.sources.conda.package import CondaPackage


@dataclass(eq=False)
class Node:
    """A distribution, one of its extras, or (with no project) a plain choice between alternatives."""

    name: str
    project: Project | None = None
    extra: str = ""
    strict: bool = False
    options: dict[int, tuple[Edge | CondaNeed, ...]] = field(default_factory=dict)
    refusals: dict[int, Refusal] = field(default_factory=dict)
    # Unread candidates about which nothing is known; neighbours that no edge tells apart become one option.
    blank: int = 0
    cuts: int = 0


class Edge(NamedTuple):
    """The node must take one of the ranks in `mask`; if `optional`, only when it is chosen at all."""

    node: Node
    mask: int
    # None for an edge that only ties nodes together.
    need: Need | OneOf | None = None

    @property
    def optional(self) -> bool:
        return isinstance(self.need, Need) and self.need.optional


Edges = tuple[Edge | CondaNeed, ...]


class MissingFacts(Exception):
    """The graph refers to projects that have not been loaded yet."""

    def __init__(self, needs: list[AnyNeed]) -> None:
        self.needs = needs


@cache
def _node_name(project: str, extra: str, strict: bool) -> str:
    """Normalised names hold no dot, and no channel has such a name."""
    name = f"pypi..{project}" + (f"..{extra}{'.strict' if strict else ''}" if extra else "")
    return re.sub(r"[^a-z0-9.-]", lambda match: f"_{ord(match[0])}", name)


class Graph:
    def __init__(self, state: SolveState, roots: list[AnyNeed], contested: list[str]) -> None:
        """`contested` are distributions that several conda packages provide, though nothing may ask for them."""
        self.state = state
        self.nodes: dict[str, Node] = {}
        # What a conda build demands beyond its own record, or why it is out.
        self.conda_edges: dict[CondaPackage, list[Edge | CondaNeed]] = {}
        self.conda_refusals: dict[CondaPackage, Refusal] = {}
        self.conda_names: set[str] = set()
        self.known_needs: dict[str, list[Need]] = {}
        self._edges: dict[AnyNeed, Edges] = {}
        self._pending: list[Node] = []
        self._missing: list[AnyNeed] = []

        self.roots = {need: self._resolve(need) for need in roots}
        self._provided = self._find_provisions()
        self._apply_conda_rules()
        self.conda_refusals.update(dict.fromkeys(state.dates.builds_after_as_of(), AFTER_AS_OF))
        for name in contested:
            self._node(state.projects[name])
        while self._pending:
            self._fill(self._pending.pop(0))
        if self._missing:
            raise MissingFacts(self._missing)
        self._link_providers()
        # Extras first: their merged options put further cuts in their base.
        for node in sorted(self.nodes.values(), key=lambda node: not node.extra):
            self._merge_blanks(node)

    def base(self, name: str) -> Node | None:
        return self.nodes.get(f"pypi..{name}")

    def allowed_by_roots(self, name: str) -> Edge:
        base = self.base(name)
        assert base and base.project
        return Edge(base, self.state.root_mask(base.project))

    def version_choice(self, name: str) -> Edge | None:
        """An edge that settles a distribution's version and leaves its source open."""
        allowed = self.allowed_by_roots(name)
        candidates = self.state.projects[name].ranking.candidates
        ranks = ranks_in(allowed.mask & mask_of(allowed.node.options))
        groups = [mask_of(group) for _, group in groupby(ranks, lambda rank: candidates[rank].version)]
        return self._choice([(Edge(allowed.node, mask),) for mask in groups], None) if groups else None

    def _node(self, project: Project, extra: str = "", *, strict: bool = False) -> Node:
        name = _node_name(project.name, extra, strict)
        if name not in self.nodes:
            self.nodes[name] = Node(name, project, extra, strict)
            self._pending.append(self.nodes[name])
        return self.nodes[name]

    def _choice(self, options: list[Edges], need: Need | OneOf | None) -> Edge:
        node = Node(f"choice..{len(self.nodes)}", options=dict(enumerate(options)))
        self.nodes[node.name] = node
        return Edge(node, (1 << len(options)) - 1, need)

    def _edge(self, node: Node, mask: int, need: Need | None = None) -> Edge:
        node.cuts |= mask ^ (mask << 1)
        return Edge(node, mask, need)

    def _resolve(self, need: AnyNeed) -> Edges:
        edges = self._edges.get(need)
        if edges is None:
            edges = self._edges[need] = self._edges_for(need)
        return edges

    def _edges_for(self, need: AnyNeed) -> Edges:
        if isinstance(need, CondaNeed):
            if not need.optional:
                self.conda_names.add(name_in(need.spec))
            return (need,)
        if isinstance(need, OneOf):
            return (self._choice([self._resolve(other) for other in need.alternatives], need),)
        if need.pythons:
            with_it = (CondaNeed(python_spec(need.pythons)), *self._resolve(replace(need, pythons=None)))
            without = (CondaNeed(python_spec(self.state.pythons.versions - need.pythons)),)
            return (self._choice([with_it, without], need),)
        project = self.state.projects.get(need.name)
        if project is None:
            # A bound on what nothing needs or provides so far is not worth a request.
            if not need.optional or self.state.provisions.names(need.name):
                self._missing.append(need)
            return ()
        self.known_needs.setdefault(need.name, []).append(need)
        mask = project.ranking.mask(need)
        if not need.extras:
            return (self._edge(self._node(project), mask, need),)
        # A package may ask for an extra that is gone, as pip lets it. The spec and the rules may not.
        extras = (self._node(project, extra, strict=need.why is not None) for extra in sorted(need.extras))
        return tuple(self._edge(node, mask, need) for node in (*extras, self._node(project)))

    def _fill(self, node: Node) -> None:
        project = node.project
        assert project
        ranking, detailed = project.ranking, project.detailed()
        node.refusals = dict(ranking.refusals)
        node.blank = ranking.everything & ~(detailed | ranking.refused)
        for rank in ranks_in(detailed):
            candidate = ranking.candidates[rank]
            terms = project.terms(candidate)
            if node.extra and not terms.refusal:
                terms = project.terms(candidate, node.extra, strict=node.strict)
            if terms.refusal:
                node.refusals[rank] = terms.refusal
            elif not terms.needs and project.is_unread(candidate):
                node.blank |= 1 << rank
            else:
                edges = [edge for need in terms.needs for edge in self._resolve(need)]
                if node.extra:
                    edges.insert(0, self._edge(self._node(project), 1 << rank))
                elif candidate.kind == "conda" and self.state.pool.is_open(candidate.conda_name):
                    # Until it is first chosen, a conda candidate stands with no dependencies, like any unread one.
                    edges += self._resolve(CondaNeed(self._spec_of(project.builds[candidate])))
                node.options[rank] = tuple(edges)

    def _spec_of(self, builds: list[CondaPackage]) -> str:
        first = builds[0]
        spec = f"{first.name} =={first.version}"
        if len(builds) == self.state.pool.build_counts(first.name)[first.version]:
            return spec
        return f"{spec} ^({'|'.join(re.sub(r'[^A-Za-z0-9_]', '.', package.build) for package in builds)})$"

    def _find_provisions(self) -> list[tuple[CondaPackage, str, Candidate]]:
        provisions = self.state.provisions
        builds = (package for name in provisions.sampled_names() for package in self.state.pool.usable(name))
        return [
            (package, distribution, candidate)
            for package in builds
            for distribution in provisions.presumed(package)
            if (candidate := provisions.candidate(distribution, package))
        ]

    def _apply_conda_rules(self) -> None:
        state = self.state
        for package, distribution, candidate in self._provided:
            terms = state.conda_terms(package, distribution, candidate)
            if terms.refusal:
                self.conda_refusals[package] = terms.refusal
            for need in terms.needs:
                self.conda_edges.setdefault(package, []).extend(self._resolve(need))

    def _link_providers(self) -> None:
        """Make each providing build select itself as the distribution's one provider."""
        for package, distribution, own in self._provided:
            node = self.base(distribution)
            if node is None or node.project is None or self.state.request.build_python:
                continue
            project = node.project
            mask = 1 << project.ranking.rank[own]
            # A conda package split in two may carry the same metadata in both halves.
            if self.state.provisions.names(distribution) != [package.name]:
                mask |= mask_of(
                    project.ranking.rank[candidate]
                    for candidate, builds in project.builds.items()
                    if candidate.version == own.version
                    and (candidate.conda_name in package.needs or any(package.name in build.needs for build in builds))
                )
            self.conda_edges.setdefault(package, []).append(self._edge(node, mask))

    def _merge_blanks(self, node: Node) -> None:
        starts = node.blank & (node.cuts | ~(node.blank << 1))
        ends = node.blank & ((starts | ~node.blank) >> 1)
        for first, last in zip(ranks_in(starts), ranks_in(ends), strict=True):
            run = (1 << (last + 1)) - (1 << first)
            assert node.project
            node.options[first] = (self._edge(self._node(node.project), run),) if node.extra else ()
