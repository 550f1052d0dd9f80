"""Striking out the options that plainly cannot be chosen, before the SAT solver has to wade through them."""

from __future__ import annotations

from collections.abc import Iterable

from lockgen.base.names import name_in
from lockgen.solver.engine.graph import Edge, Graph, Node
from lockgen.solver.engine.needs import CondaNeed
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.sources.conda.package import CondaPackage

_CONDA_DEPTH = 2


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
        is_met = _Demands(graph, viable).is_met
        for node in reversed(viable):
            dead = mask_of(rank for rank in ranks_in(viable[node]) if not all(map(is_met, node.options[rank])))
            viable[node] &= ~dead
            changed |= bool(dead)
    return viable


class _Demands:
    """One pass's answers. Of conda's side it follows only the packages that provide distributions."""

    def __init__(self, graph: Graph, viable: dict[Node, int]) -> None:
        self._graph, self._viable = graph, viable
        self._providers = set(graph.state.providers.sampled_names())
        self._specs: dict[str, bool] = {}

    def is_met(self, edge: Edge | CondaNeed) -> bool:
        if isinstance(edge, Edge):
            return bool(edge.mask & self._viable[edge.node]) or edge.optional
        return edge.optional or self._has_build(edge.spec, _CONDA_DEPTH)

    def _has_build(self, spec: str, depth: int) -> bool:
        if name_in(spec) not in self._providers or "[" in spec or not depth:
            return True
        if spec not in self._specs:
            self._specs[spec] = any(self._is_viable(each, depth) for each in self._graph.state.pool.matching(spec))
        return self._specs[spec]

    def _is_viable(self, package: CondaPackage, depth: int) -> bool:
        edges = (each for each in self._graph.conda_edges.get(package, ()) if isinstance(each, Edge))
        return all(map(self.is_met, edges)) and all(self._has_build(spec, depth - 1) for spec in package.depends)
