"""Under `resolution = "lowest"`, a proof is about the declared floors. One that a check had to pass over is untrue."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lockgen.base.errors import CheckError, Problem
from lockgen.base.names import name_in
from lockgen.prove.learnt import mend_of
from lockgen.prove.runnable import Runnable
from lockgen.prove.search import Finding
from lockgen.solver.engine.request import has_floor
from lockgen.spec.rules.model import Learnt


def require_true_floors(runnable: Runnable, findings: Sequence[Finding]) -> None:
    """Raise an error that names each declared floor which failed, and the floor that passes."""
    problems = []
    for finding in findings:
        floors = [(text, where) for text, where in _floors(runnable) if name_in(text) == finding.bound.package.name]
        if finding.bound.operator == ">=" and floors:
            (declared, where), mend = floors[0], mend_of(finding)
            needed, check = f"{mend.package}>={finding.bound.version}", Learnt(mend.check, "").check_in_words
            details = (f"{mend.at or mend.check}: {mend.error}", mend.sides)
            message = f"{where} declares {declared}, but {check} needs {needed}"
            problems.append(Problem(message, details, (f"raise that floor to {needed}",)))
    if problems:
        raise CheckError([*problems, Problem("nothing was written, since the checks pass only above those floors")])


def _floors(runnable: Runnable) -> Iterator[tuple[str, str]]:
    """Yield each requirement with a floor that a local project or the spec has, and who has it."""
    own = [
        (f"{name}{bound}", package.name)
        for package in runnable.locked.packages
        if package.kind == "path"
        for name, bound in package.dependencies.items()
    ]
    own += ((str(entry).replace(" >", ">"), str(entry.origin)) for entry in runnable.wanted.entries)
    yield from ((text, where) for text, where in own if has_floor(text))
