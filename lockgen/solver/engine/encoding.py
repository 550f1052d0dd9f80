"""Encodes the graph as conda records and hands them to rattler's SAT solver.

A node becomes a synthetic package, and an option becomes one of its versions: the better the rank, the higher the
version. So PEP 440 and conda's ordering never meet. No synthetic name leaves this module. Options that plainly cannot
be chosen are left out beforehand.
"""

from __future__ import annotations

import datetime
import time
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

# Rank 0 gets this version, and each further rank gets one less.
_BEST_VERSION = 1_000_000
_SYNTHETIC_CHANNEL = "lockgen://synthetic/"
# Pruning follows conda's dependencies only this deep, and leaves the rest to the SAT solver.
_CONDA_DEPTH = 2


class Assignment(NamedTuple):
    """Holds what the SAT solver chose: a rank for each node that is needed, and a build for each conda name."""

    ranks: dict[Node, int]
    conda: dict[str, CondaPackage]


class Encoding:
    """Holds the records of one graph, which can then be solved for different roots."""

    def __init__(self, graph: Graph, always: Sequence[Edge | CondaNeed] = ()) -> None:
        """`always` are the roots that every solve of this encoding will have."""
        self.viable = _viable_options(graph, always)
        self._graph = graph
        may_fit = _Viability(graph, self.viable).may_fit
        self._conda: dict[CondaPackage, RepoDataRecord] = {}
        too_new = _builds_above_the_best(graph)
        for package in _reachable_builds(graph.state, graph.conda_names):
            if package not in graph.conda_refusals and may_fit(package):
                edges = graph.conda_edges.get(package, ())
                self._conda[package] = package.record
                if edges or package in too_new:
                    self._conda[package] = _extended_record(package, *_specs(edges), package in too_new)
        self._synthetic = [
            _synthetic_record(node.name, rank, *_specs(node.options[rank]))
            for node, viable in self.viable.items()
            for rank in ranks_in(viable)
        ]

    async def solve(self, roots: Sequence[Edge | CondaNeed]) -> Assignment | None:
        """Return a solution, if there is one. The solver decides the roots in order, and then what they need."""
        records = await _run_solver(self._graph.state, self._conda, self._synthetic, *_specs(roots))
        if records is None:
            return None
        ranks = {
            self._graph.nodes[record.name.normalized]: _BEST_VERSION - int(str(record.version))
            for record in records
            if record.url.startswith(_SYNTHETIC_CHANNEL)
        }
        in_graph_order = {node: ranks[node] for node in self._graph.nodes.values() if node in ranks}
        return Assignment(in_graph_order, _chosen_builds(self._conda, records))


async def solve_conda_alone(state: SolveState, specs: Sequence[str]) -> dict[str, CondaPackage] | None:
    """Return the builds that conda would choose for these match specs, with no wheels and no rules in play."""
    conda = {package: package.record for package in _reachable_builds(state, map(name_in, specs))}
    records = await _run_solver(state, conda, [], specs, ())
    return None if records is None else _chosen_builds(conda, records)


@lru_cache(maxsize=1 << 16)
def _spec_for_mask(name: str, mask: int) -> str:
    """Return a match spec with one range of synthetic versions for each run of set bits."""
    boundaries = list(ranks_in(mask ^ (mask << 1)))
    runs = zip(boundaries[::2], boundaries[1::2], strict=True)
    ranges = [f">={_BEST_VERSION - end + 1},<={_BEST_VERSION - start}" for start, end in runs]
    return f"{name} {'|'.join(ranges) or '<0'}"


def _specs(edges: Iterable[Edge | CondaNeed]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the edges as match specs: first those that are required, and then those that only constrain."""
    depends: list[str] = []
    constrains: list[str] = []
    for edge in edges:
        spec = edge.spec if isinstance(edge, CondaNeed) else _spec_for_mask(edge.node.name, edge.mask)
        (constrains if edge.optional else depends).append(spec)
    return tuple(depends), tuple(constrains)


@lru_cache(maxsize=1 << 16)
def _synthetic_record(name: str, rank: int, depends: tuple[str, ...], constrains: tuple[str, ...]) -> RepoDataRecord:
    version = str(_BEST_VERSION - rank)
    record = PackageRecord(
        name, version, BuildString("0"), 0, "noarch", depends=list(depends), constrains=list(constrains)
    )
    file_name = f"{name}-{rank}-0.conda"
    return RepoDataRecord(record, file_name, _SYNTHETIC_CHANNEL + file_name, _SYNTHETIC_CHANNEL)


@lru_cache(maxsize=1 << 14)
def _extended_record(
    package: CondaPackage, depends: tuple[str, ...], constrains: tuple[str, ...], is_last_resort: bool
) -> RepoDataRecord:
    """Return a copy of a build's record with further dependencies. The lock is written from the real record."""
    real = package.record
    copy = RepoDataRecord(real, real.file_name, package.url, real.channel)
    copy.depends = [*package.depends, *depends]
    if constrains:
        copy.constrains = [*real.constrains, *constrains]
    if is_last_resort:
        # conda's solver tries a build with a tracked feature only after all the others.
        copy.track_features = [*real.track_features, "too-new"]
    return copy


def _builds_above_the_best(graph: Graph) -> set[CondaPackage]:
    found: set[CondaPackage] = set()
    for name, order in graph.conda_orders.items():
        builds = graph.state.pool.usable(name)
        found.update(builds[: [build.version for build in builds].index(order[0])])
    return found


def _reachable_builds(state: SolveState, names: Iterable[str]) -> list[CondaPackage]:
    return [package for name in state.pool.reachable(names) for package in state.pool.usable(name)]


def _chosen_builds(offered: Iterable[CondaPackage], records: list[RepoDataRecord]) -> dict[str, CondaPackage]:
    urls = {record.url for record in records}
    return {package.name: package for package in offered if package.url in urls}


async def _run_solver(
    state: SolveState,
    conda: dict[CondaPackage, RepoDataRecord],
    synthetic: list[RepoDataRecord],
    specs: Sequence[str],
    constraints: Sequence[str],
) -> list[RepoDataRecord] | None:
    pins, locked = state.request.pins.conda, []
    for package, record in conda.items():
        pin = pins.get(package.name)
        if pin and (pin.version, pin.build) == (package.version, package.build):
            locked.append(record)
    seconds, started = solve_seconds(), time.monotonic()
    try:
        return await rattler.solve(
            [],
            specs,
            gateway=state.provider.gateway,
            platforms=["noarch"],
            additional_packages=[*conda.values(), *synthetic],
            locked_packages=locked,
            virtual_packages=virtual_packages(state.request.target),
            constraints=constraints,
            timeout=datetime.timedelta(seconds=seconds),
        )
    except SolverError:
        # rattler raises the same error for a timeout as for a problem that has no solution.
        if time.monotonic() - started >= seconds:
            raise solve_timeout_error() from None
        return None


def _viable_options(graph: Graph, roots: Iterable[Edge | CondaNeed]) -> dict[Node, int]:
    """Return, by node, the options that the roots allow and whose every dependency has such an option too."""
    viable = {node: mask_of(node.options) & ~node.repeats for node in graph.nodes.values()}
    root_edges = [edge for edge in roots if isinstance(edge, Edge)]
    for edge in root_edges:
        viable[edge.node] &= edge.mask
    for edge in root_edges:
        if not edge.optional:
            _apply_common_bounds(edge.node, viable)
    # Nodes come roughly from dependents to dependencies, so going backwards needs few passes.
    changed = True
    while changed:
        changed = False
        can_be_met = _Viability(graph, viable).can_be_met
        for node in reversed(viable):
            dead = mask_of(rank for rank in ranks_in(viable[node]) if not all(map(can_be_met, node.options[rank])))
            viable[node] &= ~dead
            changed |= bool(dead)
    return viable


def _apply_common_bounds(required: Node, viable: dict[Node, int]) -> None:
    """Apply the bounds that hold whichever option a required node takes."""
    common: dict[Node, int] | None = None
    for rank in ranks_in(viable[required]):
        own = {edge.node: edge.mask for edge in required.options[rank] if isinstance(edge, Edge)}
        common = own if common is None else {node: mask | own[node] for node, mask in common.items() if node in own}
        if not common:
            return
    for node, mask in (common or {}).items():
        viable[node] &= mask


class _Viability:
    """Says, for one pass of pruning, whether an edge can still be met.

    Among conda packages it follows only those that provide distributions.
    """

    def __init__(self, graph: Graph, viable: dict[Node, int]) -> None:
        self._graph = graph
        self._viable = viable
        self._providers = set(graph.state.contents.read_names())
        self._spec_has_build: dict[str, bool] = {}

    def can_be_met(self, edge: Edge | CondaNeed) -> bool:
        if isinstance(edge, Edge):
            return bool(edge.mask & self._viable[edge.node]) or edge.optional
        return edge.optional or self._has_build(edge.spec, _CONDA_DEPTH)

    def may_fit(self, package: CondaPackage) -> bool:
        return package.name not in self._providers or self._is_viable(package, _CONDA_DEPTH)

    def _has_build(self, spec: str, depth: int) -> bool:
        # A spec with brackets may hold only under a condition, which is the SAT solver's to judge.
        if name_in(spec) not in self._providers or "[" in spec or not depth:
            return True
        if spec not in self._spec_has_build:
            builds = self._graph.state.pool.matching(spec)
            self._spec_has_build[spec] = any(self._is_viable(package, depth) for package in builds)
        return self._spec_has_build[spec]

    def _is_viable(self, package: CondaPackage, depth: int) -> bool:
        edges = (edge for edge in self._graph.conda_edges.get(package, ()) if isinstance(edge, Edge))
        return all(map(self.can_be_met, edges)) and all(self._has_build(spec, depth - 1) for spec in package.depends)
