"""Needs and refusals as parts of a sentence."""

from __future__ import annotations

from lockgen.solver.engine.needs import AnyNeed, Need, Refusal, Why
from lockgen.spec.model import CondaEntry, PythonEntry
from lockgen.spec.rules.model import Rule


def asker(why: Why) -> str:
    if isinstance(why, PythonEntry | CondaEntry):
        return str(why.origin)
    return f"rule {why.id}" if isinstance(why, Rule) else why or "lockgen"


def worded(need: AnyNeed, *, brief: bool = False) -> str:
    """A need as it follows a package's name."""
    optional = getattr(need, "optional", False)
    if isinstance(need, Need) and optional and str(need.specifier) == "<0":
        text = f"cannot go with {need.name}"
    else:
        text = f"{'works only with' if optional else 'needs'} {need}"
    if not isinstance(need.why, Rule):
        return text
    return f"{text} (rule {need.why.id}{'' if brief else f': {need.why.reason}'})"


def refused(refusal: Refusal) -> str:
    return f"{refusal.text} (rule {refusal.rule.id})" if refusal.rule else refusal.text
