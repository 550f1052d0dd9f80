"""Striking out the options that plainly cannot be chosen, before the SAT solver has to wade through them."""

from __future__ import annotations

from collections.abc import Iterable

from lockgen.solver.graph import Edge, Graph, Node
from lockgen.solver.needs import CondaNeed
from lockgen.solver.ranking import mask_of, ranks_in


def viable_options(graph: Graph, roots: Iterable[Edge | CondaNeed]) -> dict[Node, int]:
    """By node, the options that the roots allow and whose every dependency has such an option too."""
    viable = {node: mask_of(node.options) for node in graph.nodes.values()}
    for edge in roots:
        if isinstance(edge, Edge):
            viable[edge.node] &= edge.mask
    # Nodes come roughly from dependents to dependencies, so going backwards needs few passes.
    changed = True
    while changed:
        changed = False
        for node in reversed(viable):
            dead = 0
            for rank in ranks_in(viable[node]):
                for edge in node.options[rank]:
                    if isinstance(edge, Edge) and not edge.mask & viable[edge.node] and not edge.optional:
                        dead |= 1 << rank
                        break
            viable[node] &= ~dead
            changed |= bool(dead)
    return viable
