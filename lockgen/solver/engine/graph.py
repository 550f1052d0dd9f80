"""Builds one round's problem as a graph: a node is a choice, and each of its options has edges to other nodes.

Both the SAT encoding and the explanation of a failure are read off this graph.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

from lockgen.base.names import name_in
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.needs import AnyNeed, CondaNeed, Need, OneOf, Refusal
from lockgen.solver.engine.project import Project
from lockgen.solver.engine.pythons import python_spec
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.solver.engine.state import SolveState
from lockgen.sources.conda.package import CondaPackage


@dataclass(eq=False)
class Node:
    """A node is a distribution, one of its extras or, if it has no project, a plain choice between alternatives."""

    name: str
    project: Project | None = None
    extra: str = ""
    # A strict extra refuses the candidates that do not have it.
    strict: bool = False
    # By rank, these are the edges of each option, and the reason for each candidate that is no option.
    options: dict[int, tuple[Edge | CondaNeed, ...]] = field(default_factory=dict)
    refusals: dict[int, Refusal] = field(default_factory=dict)
    # For each set of needs that rules give to unread candidates, this has the mask of those candidates.
    # Most unread candidates have no such needs, and so stand under the empty tuple.
    unread: dict[tuple[AnyNeed, ...], int] = field(default_factory=dict)
    # These are the masks of the edges that lead here.
    masks: set[int] = field(default_factory=set)
    # This is the mask of the options that the solver would never take, since a better option is just like them.
    repeats: int = 0


class Edge(NamedTuple):
    """An edge says that a node must take one of the ranks in `mask`."""

    node: Node
    mask: int
    # This is None for an edge that only ties two nodes together.
    need: Need | OneOf | None = None

    @property
    def optional(self) -> bool:
        """Say whether the edge holds only if something else asks for the node."""
        return isinstance(self.need, Need) and self.need.optional


Edges = tuple[Edge | CondaNeed, ...]


class NotLoadedError(Exception):
    """The graph cannot be built yet, because these needs are on distributions that have not been loaded."""

    def __init__(self, needs: list[AnyNeed]) -> None:
        self.needs = needs


@cache
def _node_name(project: str, extra: str, strict: bool) -> str:
    """Return a valid conda name that no channel has. It is unambiguous, since normalised names hold no dot."""
    name = f"pypi..{project}"
    if extra:
        name += f"..{extra}.strict" if strict else f"..{extra}"
    return re.sub(r"[^a-z0-9.-]", lambda match: f"_{ord(match[0])}", name)


class Graph:
    """Holds every node that the roots can reach, given what the solve has read so far."""

    def __init__(self, state: SolveState, roots: list[AnyNeed], duplicated: list[str]) -> None:
        """`duplicated` are distributions that several conda packages provide, though nothing may ask for them."""
        self.state = state
        self.nodes: dict[str, Node] = {}
        # These say what a conda build needs beyond its own record, or why a rule refuses it.
        self.conda_edges: dict[CondaPackage, list[Edge | CondaNeed]] = {}
        self.conda_refusals: dict[CondaPackage, Refusal] = {}
        self.conda_names: set[str] = set()
        self.known_needs: dict[str, list[Need]] = {}
        self._edges: dict[AnyNeed, Edges] = {}
        self._unfilled: list[Node] = []
        self._not_loaded: list[AnyNeed] = []

        self.roots = {need: self._edges_of(need) for need in roots}
        provided = self._provided_distributions()
        self._apply_conda_rules(provided)
        # Where a conda package's best version is not its newest, this has its versions with the best first.
        names = {*state.contents.read_names(), *(entry.name for entry in state.request.wanted.conda_entries)}
        self.conda_orders = {name: order for name in sorted(names) if (order := state.conda_order(name))}
        for name in duplicated:
            self._node(state.projects[name])
        while self._unfilled:
            self._add_options(self._unfilled.pop(0))
        if self._not_loaded:
            raise NotLoadedError(self._not_loaded)
        self._link_providers(provided)
        # Extras go first, because their merged options add edges to the distribution's own node.
        for node in sorted(self.nodes.values(), key=lambda node: not node.extra):
            self._merge_unread(node)

    def base(self, name: str) -> Node | None:
        """Return the node of a distribution itself, as opposed to one of its extras, if the graph has it."""
        return self.nodes.get(f"pypi..{name}")

    def allowed_by_roots(self, name: str) -> Edge:
        """Return an edge to the candidates of a distribution that the roots allow."""
        base = self.base(name)
        assert base and base.project
        return Edge(base, self.state.root_mask(base.project))

    def version_choice(self, name: str) -> Edge | None:
        """Return an edge to a new node that settles a distribution's version and leaves its source open."""
        allowed = self.allowed_by_roots(name)
        candidates = self.state.projects[name].ranking.candidates
        ranks = ranks_in(allowed.mask & mask_of(allowed.node.options))
        groups = [mask_of(group) for _, group in groupby(ranks, lambda rank: candidates[rank].version)]
        return self._choice([(Edge(allowed.node, mask),) for mask in groups], None) if groups else None

    def _node(self, project: Project, extra: str = "", *, strict: bool = False) -> Node:
        name = _node_name(project.name, extra, strict)
        if name not in self.nodes:
            self.nodes[name] = Node(name, project, extra, strict)
            self._unfilled.append(self.nodes[name])
        return self.nodes[name]

    def _choice(self, options: list[Edges], need: Need | OneOf | None) -> Edge:
        node = Node(f"choice..{len(self.nodes)}", options=dict(enumerate(options)))
        self.nodes[node.name] = node
        return Edge(node, (1 << len(options)) - 1, need)

    def _edge(self, node: Node, mask: int, need: Need | None = None) -> Edge:
        node.masks.add(mask)
        return Edge(node, mask, need)

    def _edges_of(self, need: AnyNeed) -> Edges:
        edges = self._edges.get(need)
        if edges is None:
            edges = self._edges[need] = self._make_edges(need)
        return edges

    def _make_edges(self, need: AnyNeed) -> Edges:
        if isinstance(need, CondaNeed):
            if not need.optional:
                self.conda_names.add(name_in(need.spec))
            return (need,)
        if isinstance(need, OneOf):
            return (self._choice([self._edges_of(other) for other in need.alternatives], need),)
        if need.pythons:
            # The solver either takes one of these Pythons and meets the need, or takes another Python.
            with_need = (CondaNeed(python_spec(need.pythons)), *self._edges_of(replace(need, pythons=None)))
            without_need = (CondaNeed(python_spec(self.state.pythons.versions - need.pythons)),)
            return (self._choice([with_need, without_need], need),)
        project = self.state.projects.get(need.name)
        if project is None:
            # A bound on something that nothing needs or provides so far is not worth a request.
            if not need.optional or self.state.contents.conda_names(need.name):
                self._not_loaded.append(need)
            return ()
        self.known_needs.setdefault(need.name, []).append(need)
        mask = project.ranking.mask(need)
        if not need.extras:
            return (self._edge(self._node(project), mask, need),)
        # A package may ask for an extra that no longer exists, as pip lets it. The spec and the rules may not.
        extras = [self._node(project, extra, strict=need.why is not None) for extra in sorted(need.extras)]
        return tuple(self._edge(node, mask, need) for node in (*extras, self._node(project)))

    def _add_options(self, node: Node) -> None:
        project = node.project
        assert project
        ranking, to_examine = project.ranking, project.ranks_to_examine()
        node.refusals = dict(ranking.refusals)
        node.unread[()] = ranking.everything & ~(to_examine | ranking.refused)
        for rank in ranks_in(to_examine):
            candidate = ranking.candidates[rank]
            needs, refusal = project.dependencies(candidate)
            if node.extra and not refusal:
                needs, refusal = project.dependencies(candidate, node.extra, strict=node.strict)
            if refusal:
                node.refusals[rank] = refusal
                continue
            is_unread = project.is_unread(candidate)
            if is_unread and not (needs and node.extra):
                node.unread[needs] = node.unread.get(needs, 0) | 1 << rank
            if needs or not is_unread:
                edges = [edge for need in needs for edge in self._edges_of(need)]
                if node.extra:
                    edges.insert(0, self._edge(self._node(project), 1 << rank))
                elif candidate.kind == "conda" and self.state.pool.is_expanded(candidate.conda_name):
                    # Until it is first chosen, a conda candidate has no dependencies, like any unread candidate.
                    edges += self._edges_of(CondaNeed(self._match_spec_for(project.builds[candidate])))
                node.options[rank] = tuple(edges)

    def _match_spec_for(self, builds: list[CondaPackage]) -> str:
        """Return a match spec for exactly these builds, which all have one name and version."""
        first = builds[0]
        spec = f"{first.name} =={first.version}"
        if len(builds) == self.state.pool.build_counts(first.name)[first.version]:
            return spec
        patterns = (re.sub(r"[^A-Za-z0-9_]", ".", package.build) for package in builds)
        return f"{spec} ^({'|'.join(patterns)})$"

    def _provided_distributions(self) -> list[tuple[CondaPackage, str, Candidate]]:
        """Return each conda build with each distribution that it is assumed to provide, and its candidate for that."""
        contents, found = self.state.contents, []
        for name in contents.read_names():
            for package in self.state.pool.usable(name):
                for distribution in contents.assumed_distributions(package):
                    candidate = contents.candidate(distribution, package)
                    if candidate:
                        found.append((package, distribution, candidate))
        return found

    def _apply_conda_rules(self, provided: list[tuple[CondaPackage, str, Candidate]]) -> None:
        for package, distribution, candidate in provided:
            needs, refusal = self.state.conda_dependencies(package, distribution, candidate)
            if refusal:
                self.conda_refusals[package] = refusal
            for need in needs:
                self.conda_edges.setdefault(package, []).extend(self._edges_of(need))

    def _link_providers(self, provided: list[tuple[CondaPackage, str, Candidate]]) -> None:
        """Make each build that provides a distribution select itself as that distribution's one provider."""
        for package, distribution, own in provided:
            node = self.base(distribution)
            if node is None or node.project is None or self.state.request.build_python:
                continue
            rank_of = node.project.ranking.rank
            mask = 1 << rank_of[own]
            # A conda package that is split in two may carry the same metadata in both halves.
            if self.state.contents.conda_names(distribution) != [package.name]:
                for other, builds in node.project.builds.items():
                    if other.version != own.version:
                        continue
                    if other.conda_name in package.needs or any(package.name in build.needs for build in builds):
                        mask |= 1 << rank_of[other]
            self.conda_edges.setdefault(package, []).append(self._edge(node, mask))

    def _merge_unread(self, node: Node) -> None:
        """Let the best of the unread candidates that no edge tells apart stand for them all."""
        for needs, unread in node.unread.items():
            for alike in _split(unread, node.masks):
                best = next(ranks_in(alike))
                assert node.project
                if needs:
                    # These stay options, because an explanation names every release to which a rule applies.
                    node.repeats |= alike & ~(1 << best)
                else:
                    node.options[best] = (self._edge(self._node(node.project), alike),) if node.extra else ()


def _split(whole: int, masks: set[int]) -> list[int]:
    """Split `whole` into as few parts as possible, so that each part lies wholly inside or outside each mask."""
    parts, pending = [], [(whole, masks)] if whole else []
    while pending:
        part, cuts = pending.pop()
        if cuts := {cut & part for cut in cuts} - {0, part}:
            cut = cuts.pop()
            pending += [(cut, cuts), (part & ~cut, cuts)]
        else:
            parts.append(part)
    return sorted(parts)
