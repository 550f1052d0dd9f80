"""Keeps the compiled Python packages of a target in one family: all conda's, or else wheels wherever a wheel exists.

conda's packages share one libstdc++, OpenMP and abseil, and each wheel brings its own. Either family works by itself,
and the crashes come where they meet in one process. The family settles only what was a tie or a free choice.
"""

from __future__ import annotations

from packaging.version import Version

from lockgen.solver.engine.solution import Solution


class FamilyChoice:
    """Moves a solve from conda's family, which wins ties at first, to the one that needs no mix."""

    def __init__(self) -> None:
        # These are the versions from before the compiled wheels were asked of conda, once that has been tried.
        self._wanted: dict[str, Version | None] | None = None

    async def update(self, solution: Solution) -> bool:
        """Change the preferred sources if the solution calls for that, and say whether it did."""
        state = solution.state
        if solution.request.spec.prefer != "unmixed" or solution.request.build_python or state.wheels_because_of:
            return False
        wheels = sorted(name for name, candidate in solution.chosen.items() if candidate.is_compiled_wheel)
        if self._wanted is not None:
            moved = [name for name, version in self._wanted.items() if solution.version_of(name) not in (version, None)]
            if not (wheels or moved):
                return False
            decider = (wheels or sorted(state.asked_of_conda))[0]
        elif not wheels:
            return False
        elif found := await _needed_as_a_wheel(solution, wheels):
            decider = found
        else:
            self._wanted = {name: candidate.version for name, candidate in solution.chosen.items()}
            state.asked_of_conda = frozenset(wheels)
            return True
        if solution.is_mixed or state.asked_of_conda:
            state.take_wheels(decider)
        return bool(state.wheels_because_of)


async def _needed_as_a_wheel(solution: Solution, wheels: list[str]) -> str | None:
    """Return one of these compiled wheels that conda cannot or may not replace, if there is one."""
    state, request = solution.state, solution.request
    from_an_index = [
        entry.name for entry in request.wanted.python_entries if entry.index_first or entry.source == "pypi"
    ]
    fixed = {*from_an_index, *solution.needed_by(from_an_index)}
    fixed.update(name for name, pinned in request.pins.distributions.items() if pinned.manager == "pip")
    # An entry is the cause that says the most to the user.
    wheels = sorted(wheels, key=lambda name: name not in state.own_needs)
    for name in wheels:
        is_known_to_conda = state.contents.is_searchable(name) or state.contents.conda_names(name)
        if name in fixed or state.projects[name].direct or not is_known_to_conda:
            return name
    await state.contents.search(wheels)
    for name in wheels:
        if all(candidate.version != solution.chosen[name].version for candidate in state.contents.candidates(name)):
            return name
    return None
