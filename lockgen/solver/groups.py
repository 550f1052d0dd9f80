"""Which of the spec's groups reach each chosen package."""

from __future__ import annotations

from lockgen.names import name_in
from lockgen.solver.graph import Edge, Node
from lockgen.solver.needs import CondaNeed
from lockgen.solver.solution import Solution
from lockgen.sources.conda_package import CondaPackage
from lockgen.spec.model import MAIN_GROUP


def groups_of(solution: Solution) -> dict[CondaPackage | str, tuple[str, ...]]:
    """By conda build or distribution. What the main group has is always installed, so it is in no other."""
    roots: dict[str, list[Edge | CondaNeed]] = {}
    for need, edges in solution.graph.roots.items():
        roots.setdefault(getattr(need.why, "group", MAIN_GROUP), []).extend(edges)
    found: dict[CondaPackage | str, set[str]] = {}
    for group, pending in roots.items():
        seen: set[Node | CondaPackage] = set()
        while pending:
            edge = pending.pop()
            item = edge.node if isinstance(edge, Edge) else solution.conda.get(name_in(edge.spec))
            if edge.optional or item is None or item in seen:
                continue
            seen.add(item)
            if isinstance(item, CondaPackage):
                found.setdefault(item, set()).add(group)
                pending += [*map(CondaNeed, item.depends), *solution.graph.conda_edges.get(item, ())]
            else:
                if item.project:
                    found.setdefault(item.project.name, set()).add(group)
                pending += item.options[solution.ranks[item]]
    return {item: (MAIN_GROUP,) if MAIN_GROUP in groups else tuple(sorted(groups)) for item, groups in found.items()}
