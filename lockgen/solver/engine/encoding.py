"""The graph as conda records, for rattler's SAT solver, without the options that plainly cannot be chosen.

A node becomes a synthetic package, and an option one of its versions: the better the rank, the
higher the version. So PEP 440 and conda's ordering never meet. No synthetic name leaves this module.
"""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import rattler
from rattler import BuildString, PackageRecord, RepoDataRecord
from rattler.exceptions import SolverError

from lockgen.base.names import name_in
from lockgen.base.settings import solve_seconds, solve_timeout_error
from lockgen.solver.engine.graph import Edge, Graph, Node
from lockgen.solver.engine.needs import CondaNeed
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.solver.engine.state import SolveState
from lockgen.sources.conda.package import CondaPackage, virtual_packages

_TOP = 1_000_000
_NOWHERE = "lockgen://synthetic/"


class Assignment(NamedTuple):
    ranks: dict[Node, int]
    conda: dict[str, CondaPackage]


@lru_cache(maxsize=1 << 16)
def _range_spec(name: str, mask: int) -> str:
    cuts = list(ranks_in(mask ^ (mask << 1)))
    runs = zip(cuts[::2], cuts[1::2], strict=True)
    return f"{name} " + ("|".join(f">={_TOP - end + 1},<={_TOP - start}" for start, end in runs) or "<0")


def _split(edges: Iterable[Edge | CondaNeed]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """As match specs: those that are required, and those that only constrain."""
    depends: list[str] = []
    constrains: list[str] = []
    for edge in edges:
        spec = edge.spec if isinstance(edge, CondaNeed) else _range_spec(edge.node.name, edge.mask)
        (constrains if edge.optional else depends).append(spec)
    return tuple(depends), tuple(constrains)


@lru_cache(maxsize=1 << 16)
def _synthetic(name: str, rank: int, depends: tuple[str, ...], constrains: tuple[str, ...]) -> RepoDataRecord:
    record = PackageRecord(
        name,
        str(_TOP - rank),
        BuildString("0"),
        0,
        "noarch",
        depends=list(depends),
        constrains=list(constrains),
    )
    file_name = f"{name}-{rank}-0.conda"
    return RepoDataRecord(record, file_name, _NOWHERE + file_name, _NOWHERE)


@lru_cache(maxsize=1 << 14)
def _with_edges(package: CondaPackage, depends: tuple[str, ...], constrains: tuple[str, ...]) -> RepoDataRecord:
    """A copy for the solver's eyes only; the lock is written from the real record."""
    real = package.record
    copy = RepoDataRecord(real, real.file_name, package.url, real.channel)
    copy.depends = [*package.depends, *depends]
    if constrains:
        copy.constrains = [*real.constrains, *constrains]
    return copy


class Encoding:
    def __init__(self, graph: Graph, always: Sequence[Edge | CondaNeed] = ()) -> None:
        """`always` are roots that every solve of this encoding will have."""
        self.viable = viable_options(graph, always)
        self._graph = graph
        may_fit = _Demands(graph, self.viable).may_fit
        self._conda = {
            package: _with_edges(package, *_split(graph.conda_edges[package]))
            if package in graph.conda_edges
            else package.record
            for package in _reachable(graph.state, graph.conda_names)
            if package not in graph.conda_refusals and may_fit(package)
        }
        self._synthetic = [
            _synthetic(node.name, rank, *_split(node.options[rank]))
            for node, viable in self.viable.items()
            for rank in ranks_in(viable)
        ]

    async def solve(self, roots: Sequence[Edge | CondaNeed]) -> Assignment | None:
        """The solver decides the roots in their order, and whatever they need after them."""
        records = await _solve(self._graph.state, self._conda, self._synthetic, *_split(roots))
        if records is None:
            return None
        ranks = {
            self._graph.nodes[record.name.normalized]: _TOP - int(str(record.version))
            for record in records
            if record.url.startswith(_NOWHERE)
        }
        return Assignment(
            {node: ranks[node] for node in self._graph.nodes.values() if node in ranks},
            _real(self._conda, records),
        )


async def solve_conda_alone(state: SolveState, specs: Sequence[str]) -> dict[str, CondaPackage] | None:
    conda = {package: package.record for package in _reachable(state, map(name_in, specs))}
    records = await _solve(state, conda, [], specs, ())
    return None if records is None else _real(conda, records)


def _reachable(state: SolveState, names: Iterable[str]) -> list[CondaPackage]:
    return [package for name in state.pool.reachable(names) for package in state.pool.usable(name)]


def _real(offered: Iterable[CondaPackage], records: list[RepoDataRecord]) -> dict[str, CondaPackage]:
    urls = {record.url for record in records}
    return {package.name: package for package in offered if package.url in urls}


async def _solve(
    state: SolveState,
    conda: dict[CondaPackage, RepoDataRecord],
    synthetic: list[RepoDataRecord],
    specs: Sequence[str],
    constraints: Sequence[str],
) -> list[RepoDataRecord] | None:
    request = state.request
    pins = request.pins.conda
    try:
        return await rattler.solve(
            [],
            specs,
            gateway=state.provider.gateway,
            platforms=["noarch"],
            additional_packages=[*conda.values(), *synthetic],
            locked_packages=[
                record
                for package, record in conda.items()
                if (pin := pins.get(package.name)) and (pin.version, pin.build) == (package.version, package.build)
            ],
            virtual_packages=virtual_packages(request.target),
            constraints=constraints,
            timeout=datetime.timedelta(seconds=solve_seconds()),
        )
    except SolverError as error:
        if "cancelled" in str(error).lower()[:80]:
            raise solve_timeout_error() from None
        return None


_CONDA_DEPTH = 2


def viable_options(graph: Graph, roots: Iterable[Edge | CondaNeed]) -> dict[Node, int]:
    """By node, the options that the roots allow and whose every dependency has such an option too."""
    viable = {node: mask_of(node.options) for node in graph.nodes.values()}
    for edge in roots:
        if isinstance(edge, Edge):
            viable[edge.node] &= edge.mask
    for edge in roots:
        if isinstance(edge, Edge) and not edge.optional:
            _impose(edge.node, viable)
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


def _impose(required: Node, viable: dict[Node, int]) -> None:
    """Apply the bounds that hold whichever option a required node takes."""
    common: dict[Node, int] | None = None
    for rank in ranks_in(viable[required]):
        own = {edge.node: edge.mask for edge in required.options[rank] if isinstance(edge, Edge)}
        common = own if common is None else {node: mask | own[node] for node, mask in common.items() if node in own}
        if not common:
            return
    for node, mask in (common or {}).items():
        viable[node] &= mask


class _Demands:
    """One pass's answers. Of conda's side it follows only the packages that provide distributions."""

    def __init__(self, graph: Graph, viable: dict[Node, int]) -> None:
        self._graph, self._viable = graph, viable
        self._providers = set(graph.state.provisions.sampled_names())
        self._specs: dict[str, bool] = {}

    def is_met(self, edge: Edge | CondaNeed) -> bool:
        if isinstance(edge, Edge):
            return bool(edge.mask & self._viable[edge.node]) or edge.optional
        return edge.optional or self._has_build(edge.spec, _CONDA_DEPTH)

    def may_fit(self, package: CondaPackage) -> bool:
        return package.name not in self._providers or self._is_viable(package, _CONDA_DEPTH)

    def _has_build(self, spec: str, depth: int) -> bool:
        if name_in(spec) not in self._providers or "[" in spec or not depth:
            return True
        if spec not in self._specs:
            self._specs[spec] = any(
                self._is_viable(package, depth) for package in self._graph.state.pool.matching(spec)
            )
        return self._specs[spec]

    def _is_viable(self, package: CondaPackage, depth: int) -> bool:
        edges = (edge for edge in self._graph.conda_edges.get(package, ()) if isinstance(edge, Edge))
        return all(map(self.is_met, edges)) and all(self._has_build(spec, depth - 1) for spec in package.depends)
