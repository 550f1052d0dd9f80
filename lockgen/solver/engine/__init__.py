"""One target's solve: a `Request` and a `Provider` in, a `Solution` or a `Conflict` out.

These names are all that `explain` sees of it.
"""

from lockgen.solver.engine.candidates import Candidate, index_candidate
from lockgen.solver.engine.graph import Edge, Graph, Node
from lockgen.solver.engine.needs import AlignedWith, AnyNeed, CondaNeed, Need, Reason, Refusal, Trial, Why
from lockgen.solver.engine.pool import places_matching
from lockgen.solver.engine.preference import is_pinned
from lockgen.solver.engine.project import Project
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.solver.engine.request import Request
from lockgen.solver.engine.rounds import Conflict
from lockgen.solver.engine.solution import Holder, Solution
from lockgen.solver.engine.state import SolveState
from lockgen.solver.engine.terms import subject_of

__all__ = (
    "AlignedWith",
    "AnyNeed",
    "Candidate",
    "CondaNeed",
    "Conflict",
    "Edge",
    "Graph",
    "Holder",
    "Need",
    "Node",
    "Project",
    "Reason",
    "Refusal",
    "Request",
    "Solution",
    "SolveState",
    "Trial",
    "Why",
    "index_candidate",
    "is_pinned",
    "mask_of",
    "places_matching",
    "ranks_in",
    "subject_of",
)
