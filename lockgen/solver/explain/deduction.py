"""Deduces, one checkable step at a time, why a graph has no solution.

The SAT solver says only that there is none. Here every option that is ruled out keeps its cause.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from lockgen.base.names import name_in
from lockgen.solver.engine import (
    AnyNeed,
    CondaNeed,
    Conflict,
    Edge,
    Need,
    Node,
    Refusal,
    Solution,
    indexes_matching,
    mask_of,
    meets_virtual_package,
    ranks_in,
)
from lockgen.sources.conda.package import CondaPackage

# Deeper than this an option counts as possible, which keeps the recursion within Python's stack.
_DEEPEST = 100

# A choice is a node of the graph, or the name of a conda package, whose ranks then count its builds from the newest.
Choice = Node | str


def package_of(choice: Choice) -> str | None:
    """Return the name of the conda package or distribution that a choice is about, if it is about one."""
    if isinstance(choice, str):
        return choice
    return choice.project.name if choice.project else None


@dataclass(frozen=True)
class Link:
    """A link says that `target` must take a rank in `mask`. It is the same for an edge and for a conda dependency."""

    target: Choice
    mask: int
    optional: bool
    need: AnyNeed | None


@dataclass(frozen=True, eq=False)
class Restriction:
    """A restriction is a link that all remaining options of `dependent` share.

    If there is no dependent, the link comes from the spec, or is assumed for the sake of the argument.
    """

    link: Link
    dependent: Choice | None = None
    dependent_ranks: int = 0
    assumed: bool = False


# An option is ruled out because it is refused, because nothing can meet one of its links, or by a restriction.
Cause = Refusal | Link | Restriction


class Deduction:
    """Propagates restrictions through the graph of a result, until `seconds` have passed."""

    def __init__(self, result: Solution | Conflict, seconds: float) -> None:
        self.graph = result.graph
        self.view = result.view
        # For each choice that must be made, this has the restriction that first asked for it.
        self.required: dict[Choice, Restriction] = {}
        self.causes: dict[tuple[Choice, int], Cause] = {}
        self._deadline = time.monotonic() + seconds
        self._depth = 0
        self._virtual = self.view.request.target.virtual_packages()
        self._allowed: dict[Choice, int] = {}
        self._possible: set[tuple[Choice, int]] = set()
        self._builds: dict[str, list[CondaPackage]] = {}
        self._links: dict[tuple[Choice, int], list[Link]] = {}
        self._ranks: dict[Node, int] = {}
        self._conda_masks: dict[str, int] = {}

    def builds(self, name: str) -> list[CondaPackage]:
        """Return the builds of a conda package in the order of their ranks."""
        if name not in self._builds:
            self._builds[name] = self.view.conda_builds(name)
        return self._builds[name]

    def ranks(self, choice: Choice) -> int:
        """Return the mask of all of a choice's options, including the refused ones."""
        if isinstance(choice, str):
            return 1 if choice in self._virtual else (1 << len(self.builds(choice))) - 1
        if choice not in self._ranks:
            self._ranks[choice] = mask_of([*choice.options, *choice.refusals])
        return self._ranks[choice]

    def require(self, edges: Iterable[Edge | CondaNeed]) -> None:
        """Take these edges as given."""
        for edge in edges:
            self.restrict(Restriction(self._link(edge)))

    def restrict(self, restriction: Restriction) -> bool:
        """Rule out the options that a restriction excludes, and say whether it told anything new."""
        link = restriction.link
        before = self._allowed.get(link.target, self.ranks(link.target))
        is_newly_required = not link.optional and link.target not in self.required
        if not is_newly_required and not before & ~link.mask:
            return False
        if is_newly_required:
            self.required[link.target] = restriction
        self._allowed[link.target] = before & link.mask
        for rank in ranks_in(before & ~link.mask):
            self.causes.setdefault((link.target, rank), restriction)
        self._possible.clear()
        return True

    def propagate(self) -> Choice | None:
        """Draw conclusions until a required choice has no option left, and return that choice, if one is found."""
        changed = True
        while changed and time.monotonic() < self._deadline:
            changed = False
            remaining = {choice: self.remaining(choice) for choice in self.required}
            for choice, ranks in remaining.items():
                if not ranks:
                    return choice
            for choice, ranks in remaining.items():
                for link in self._common_links(choice, ranks):
                    changed |= self.restrict(Restriction(link, choice, ranks))
        return None

    def propagate_with_assumptions(self, preferred: dict[Choice, int] | None = None) -> Choice | None:
        """Propagate. Whenever that finds no dead end, assume the best or the `preferred` option of an open choice."""
        while True:
            stuck = self.propagate()
            if stuck is not None or time.monotonic() >= self._deadline:
                return stuck
            choice = next((choice for choice in self.required if self.remaining(choice).bit_count() > 1), None)
            if choice is None:
                return None
            ranks = self.remaining(choice)
            best = next(ranks_in((preferred or {}).get(choice, 0) & ranks or ranks))
            self.restrict(Restriction(Link(choice, 1 << best, False, None), assumed=True))

    def remaining(self, choice: Choice) -> int:
        """Return the mask of a restricted choice's options that have not been ruled out."""
        return mask_of(rank for rank in ranks_in(self._allowed[choice]) if self._is_possible(choice, rank))

    def refusal(self, choice: Choice, rank: int) -> Refusal | None:
        """Return why the engine refused an option, if it did."""
        if isinstance(choice, Node):
            return choice.refusals.get(rank)
        if choice in self._virtual:
            return None
        package = self.builds(choice)[rank]
        return self.view.conda_refusals.get(package) or self.graph.conda_refusals.get(package)

    def links(self, choice: Choice, rank: int) -> list[Link]:
        """Return what an option needs, with one link for each other choice."""
        if (choice, rank) not in self._links:
            by_target: dict[Choice, Link] = {}
            for link in map(self._link, self._edges(choice, rank)):
                earlier = by_target.get(link.target)
                by_target[link.target] = _intersection(earlier, link) if earlier else link
            self._links[choice, rank] = list(by_target.values())
        return self._links[choice, rank]

    def _link(self, edge: Edge | CondaNeed) -> Link:
        if isinstance(edge, Edge):
            return Link(edge.node, edge.mask & self.ranks(edge.node), edge.optional, edge.need)
        name = name_in(edge.spec)
        if edge.spec not in self._conda_masks:
            if name in self._virtual:
                self._conda_masks[edge.spec] = int(meets_virtual_package(edge.spec, *self._virtual[name]))
            else:
                self._conda_masks[edge.spec] = mask_of(indexes_matching(self.builds(name), edge.spec))
        return Link(name, self._conda_masks[edge.spec], edge.optional, edge)

    def _edges(self, choice: Choice, rank: int) -> Iterator[Edge | CondaNeed]:
        if isinstance(choice, Node):
            yield from choice.options[rank]
        elif choice not in self._virtual:
            package = self.builds(choice)[rank]
            yield from self.graph.conda_edges.get(package, ())
            yield from (CondaNeed(spec) for spec in package.depends if "when=" not in spec)
            yield from (CondaNeed(spec, optional=True) for spec in package.record.constrains)

    def _is_possible(self, choice: Choice, rank: int) -> bool:
        key = (choice, rank)
        if key in self.causes:
            return False
        if key in self._possible or self._depth > _DEEPEST:
            return True
        # The option is marked before its links are followed, so that a cycle of dependencies counts as possible.
        self._possible.add(key)
        self._depth += 1
        cause = self.refusal(choice, rank) or next(filter(self._is_unmet, self.links(choice, rank)), None)
        self._depth -= 1
        if cause:
            self.causes[key] = cause
        return cause is None

    def _is_unmet(self, link: Link) -> bool:
        if link.optional and link.target not in self.required and link.target not in self._virtual:
            return False
        return not any(self._is_possible(link.target, rank) for rank in ranks_in(link.mask))

    def _common_links(self, choice: Choice, ranks: int) -> list[Link]:
        """For each choice that all of these options bound, return a link to the ranks that any of them accepts."""
        first, *others = ranks_in(ranks)
        common = self.links(choice, first)
        for rank in others:
            own = {link.target: link for link in self.links(choice, rank)}
            common = [_union(link, own[link.target]) for link in common if link.target in own]
        return common


def _union(first: Link, second: Link) -> Link:
    # The wider link's need is kept, since it describes the result best.
    wider = second if second.mask.bit_count() > first.mask.bit_count() else first
    return Link(first.target, first.mask | second.mask, first.optional or second.optional, wider.need)


def _intersection(first: Link, second: Link) -> Link:
    mask = first.mask & second.mask
    need = first.need if mask == first.mask else second.need
    if mask not in (first.mask, second.mask) and isinstance(first.need, Need) and isinstance(second.need, Need):
        specifier = first.need.specifier & second.need.specifier
        need = replace(first.need, specifier=specifier, why=first.need.why or second.need.why)
    return Link(first.target, mask, first.optional and second.optional, need)
