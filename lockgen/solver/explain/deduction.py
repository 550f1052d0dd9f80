"""Deducing, one checkable step at a time, why a graph has no solution.

The SAT solver only says that there is none. Here every option that is struck out keeps its cause.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rattler import BuildString, PackageRecord

from lockgen.base.names import name_in
from lockgen.solver.engine import (
    AnyNeed,
    CondaNeed,
    Edge,
    Graph,
    Need,
    Node,
    Refusal,
    mask_of,
    places_matching,
    ranks_in,
)
from lockgen.sources.conda.package import CondaPackage, match_spec

# Deeper than this an option counts as possible, which keeps the recursion within Python's stack.
_DEEPEST = 100

# A node of the graph, or the name of a conda package, whose ranks count its builds from the newest.
Choice = Node | str


def package_of(choice: Choice) -> str | None:
    return choice if isinstance(choice, str) else choice.project.name if choice.project else None


@dataclass(frozen=True)
class Link:
    target: Choice
    mask: int
    optional: bool
    need: AnyNeed | None


@dataclass(frozen=True, eq=False)
class Restriction:
    """All of the holder's remaining options demand this. With no holder, the spec does, or it is assumed."""

    link: Link
    holder: Choice | None = None
    holder_ranks: int = 0
    assumed: bool = False


# Why an option is out: it is refused, nothing can meet one of its links, or something else excludes it.
Cause = Refusal | Link | Restriction


class Deduction:
    def __init__(self, graph: Graph, deadline: float) -> None:
        self.graph = graph
        self.required: dict[Choice, Restriction] = {}
        self.restrictions: dict[Choice, list[Restriction]] = {}
        self.causes: dict[tuple[Choice, int], Cause] = {}
        self._deadline = deadline
        self._depth = 0
        self._virtual = graph.state.request.target.virtual_packages()
        self._allowed: dict[Choice, int] = {}
        self._alive: set[tuple[Choice, int]] = set()
        self._builds: dict[str, list[CondaPackage]] = {}
        self._links: dict[tuple[Choice, int], list[Link]] = {}
        self._ranks: dict[Node, int] = {}
        self._conda_masks: dict[str, int] = {}

    def builds(self, name: str) -> list[CondaPackage]:
        if name not in self._builds:
            self._builds[name] = self.graph.state.pool.everything(name)
        return self._builds[name]

    def ranks(self, choice: Choice) -> int:
        if isinstance(choice, str):
            return 1 if choice in self._virtual else (1 << len(self.builds(choice))) - 1
        if choice not in self._ranks:
            self._ranks[choice] = mask_of([*choice.options, *choice.refusals])
        return self._ranks[choice]

    def link(self, edge: Edge | CondaNeed) -> Link:
        if isinstance(edge, Edge):
            return Link(edge.node, edge.mask & self.ranks(edge.node), edge.optional, edge.need)
        name = name_in(edge.spec)
        if edge.spec not in self._conda_masks:
            if name in self._virtual:
                version, build = self._virtual[name]
                spec, record = match_spec(edge.spec), PackageRecord(name, version, BuildString(build), 0, "noarch")
                self._conda_masks[edge.spec] = int(bool(spec and spec.matches(record)))
            else:
                self._conda_masks[edge.spec] = mask_of(places_matching(self.builds(name), edge.spec))
        return Link(name, self._conda_masks[edge.spec], edge.optional, edge)

    def demand(self, edges: Iterable[Edge | CondaNeed]) -> None:
        for edge in edges:
            self.restrict(Restriction(self.link(edge)))

    def restrict(self, restriction: Restriction) -> bool:
        link = restriction.link
        before = self._allowed.get(link.target, self.ranks(link.target))
        newly_required = not link.optional and link.target not in self.required
        if not newly_required and not before & ~link.mask:
            return False
        if newly_required:
            self.required[link.target] = restriction
        self.restrictions.setdefault(link.target, []).append(restriction)
        self._allowed[link.target] = before & link.mask
        for rank in ranks_in(before & ~link.mask):
            self.causes.setdefault((link.target, rank), restriction)
        self._alive.clear()
        return True

    def propagate(self) -> Choice | None:
        """Draw conclusions until a required choice has no option left, and return that choice."""
        changed = True
        while changed and time.monotonic() < self._deadline:
            changed = False
            live = {choice: self.live(choice) for choice in self.required}
            for choice, ranks in live.items():
                if not ranks:
                    return choice
            for choice, ranks in live.items():
                for link in self._common_links(choice, ranks):
                    changed |= self.restrict(Restriction(link, choice, ranks))
        return None

    def descend(self, preferred: dict[Choice, int] | None = None) -> Choice | None:
        """Propagate, and where that settles nothing, assume the best remaining option and go on."""
        while (stuck := self.propagate()) is None and time.monotonic() < self._deadline:
            undecided = ((choice, ranks) for choice in self.required if (ranks := self.live(choice)) & (ranks - 1))
            choice, ranks = next(undecided, (None, 0))
            if choice is None:
                return None
            favourite = (preferred or {}).get(choice, 0) & ranks or ranks
            self.restrict(Restriction(Link(choice, favourite & -favourite, False, None), assumed=True))
        return stuck

    def live(self, choice: Choice) -> int:
        return mask_of(rank for rank in ranks_in(self._allowed[choice]) if self._is_alive(choice, rank))

    def _is_alive(self, choice: Choice, rank: int) -> bool:
        key = (choice, rank)
        if key in self.causes:
            return False
        if key in self._alive or self._depth > _DEEPEST:
            return True
        # Marked first, so that a cycle of dependencies counts as possible.
        self._alive.add(key)
        self._depth += 1
        cause = self.refusal(choice, rank) or next(filter(self._is_unmet, self.links(choice, rank)), None)
        self._depth -= 1
        if cause:
            self.causes[key] = cause
        return cause is None

    def _is_unmet(self, link: Link) -> bool:
        if link.optional and link.target not in self.required and link.target not in self._virtual:
            return False
        return not any(self._is_alive(link.target, rank) for rank in ranks_in(link.mask))

    def refusal(self, choice: Choice, rank: int) -> Refusal | None:
        if isinstance(choice, Node):
            return choice.refusals.get(rank)
        if choice in self._virtual:
            return None
        package = self.builds(choice)[rank]
        return self.graph.state.pool.refusals.get(package) or self.graph.conda_refusals.get(package)

    def links(self, choice: Choice, rank: int) -> list[Link]:
        if (choice, rank) not in self._links:
            by_target: dict[Choice, Link] = {}
            for link in map(self.link, self._edges(choice, rank)):
                by_target[link.target] = _both(by_target[link.target], link) if link.target in by_target else link
            self._links[choice, rank] = list(by_target.values())
        return self._links[choice, rank]

    def _edges(self, choice: Choice, rank: int) -> Iterator[Edge | CondaNeed]:
        if isinstance(choice, Node):
            yield from choice.options[rank]
        elif choice not in self._virtual:
            package = self.builds(choice)[rank]
            yield from self.graph.conda_edges.get(package, ())
            yield from (CondaNeed(spec) for spec in package.depends if "when=" not in spec)
            yield from (CondaNeed(spec, optional=True) for spec in package.record.constrains)

    def _common_links(self, choice: Choice, ranks: int) -> Iterator[Link]:
        """For each target that all of these options bound: the ranks that any of them accepts."""
        common: dict[Choice, Link] | None = None
        for rank in ranks_in(ranks):
            own = {link.target: link for link in self.links(choice, rank)}
            common = (
                own
                if common is None
                else {target: _either(link, own[target]) for target, link in common.items() if target in own}
            )
        yield from (common or {}).values()


def _either(first: Link, second: Link) -> Link:
    # The wider link's wording is kept, since it describes the result best.
    wider = second if second.mask.bit_count() > first.mask.bit_count() else first
    return Link(first.target, first.mask | second.mask, first.optional or second.optional, wider.need)


def _both(first: Link, second: Link) -> Link:
    mask = first.mask & second.mask
    need = first.need if mask == first.mask else second.need
    if mask not in (first.mask, second.mask) and isinstance(first.need, Need) and isinstance(second.need, Need):
        specifier = first.need.specifier & second.need.specifier
        need = replace(first.need, specifier=specifier, why=first.need.why or second.need.why)
    return Link(first.target, mask, first.optional and second.optional, need)
