"""The engine solves one target: it takes a `Request` and a `Provider`, and returns a `Solution` or a `Conflict`.

`explain` imports only the names below, and reads what a solve found out through `SolveView`.
"""

from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.dates import YEAR
from lockgen.solver.engine.days import Day
from lockgen.solver.engine.dependencies import subject_of
from lockgen.solver.engine.graph import Edge, Graph, Node
from lockgen.solver.engine.needs import AlignedWith, AnyNeed, CondaNeed, Need, Reason, Refusal, Why
from lockgen.solver.engine.pool import indexes_matching, meets_virtual_package
from lockgen.solver.engine.preference import is_pinned
from lockgen.solver.engine.project import Project
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.solver.engine.request import Request, has_cap
from lockgen.solver.engine.solution import Conflict, Dependent, Solution
from lockgen.solver.engine.view import SolveView

__all__ = (
    "YEAR",
    "AlignedWith",
    "AnyNeed",
    "Candidate",
    "CondaNeed",
    "Conflict",
    "Day",
    "Dependent",
    "Edge",
    "Graph",
    "Need",
    "Node",
    "Project",
    "Reason",
    "Refusal",
    "Request",
    "Solution",
    "SolveView",
    "Why",
    "has_cap",
    "indexes_matching",
    "is_pinned",
    "mask_of",
    "meets_virtual_package",
    "ranks_in",
    "subject_of",
)
