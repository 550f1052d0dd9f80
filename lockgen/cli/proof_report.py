"""Shows what a proof found."""

from __future__ import annotations

from lockgen.base.wording import counted, listed
from lockgen.cli import output
from lockgen.project.proof import Mend, Proof
from lockgen.spec.rules.model import Learnt

_MOST_LISTED = 5


def show_proof(proof: Proof) -> None:
    """Print which checks passed where, and then each package that had to be held, with the evidence."""
    where = f"a stand-in for {proof.target}" if proof.stand_in else proof.target
    after = f", after {counted(proof.trials, 'trial')}" if proof.trials else ""
    if proof.checks:
        own = sum(check.startswith("verify.") for check in proof.checks)
        yours = f", {own or 'none'} of them yours"
        is_short = len(proof.checks) <= _MOST_LISTED or output.verbosity() > 0
        names = f" ({', '.join(proof.checks)})" if is_short else ""
        output.remark("proven", f"{where} passed {counted(len(proof.checks), 'check')}{yours}{names}{after}")
    else:
        output.remark("installed", f"{where}, but no check has passed there; add one to the spec's [verify]")
    if others := [target for target in proof.unproven if target != proof.target]:
        output.remark("unproven", f"{listed(others)}, since the checks ran only on this machine")
    for target, differences in proof.differences.items():
        output.remark("differs", f"{target} has {listed(differences)}")
    if proof.upgraded is not None:
        passing = f"; the checks pass on {where}" if proof.checks else ""
        output.status(f"upgraded {counted(proof.upgraded, 'package')}{passing}")
    for rule in proof.lifted:
        output.remark("lifted", f"the rule {rule} is no longer needed, and is deleted")
    for mend in proof.mends:
        _show_mend(mend)


def _show_mend(mend: Mend) -> None:
    is_addition = mend.requirement == mend.package
    label = "added" if is_addition else "raised" if ">=" in mend.requirement else "held"
    output.remark(label, f"{mend.requirement}, for {mend.needed_by or Learnt(mend.check, '').check_in_words}")
    output.status(f"  {mend.at or mend.check}: {mend.error}")
    output.status(f"  {mend.sides}")
    if mend.also_holds:
        shown = [held for held in mend.also_holds if held.named] or mend.also_holds[:_MOST_LISTED]
        names = [f"{held.package} at {held.version} (newest {held.newest})" for held in shown]
        rest = len(mend.also_holds) - len(shown)
        output.status(f"  this also holds {listed([*names, *([counted(rest, 'other package')] if rest else [])])}")
    if is_addition and mend.needed_by is None:
        output.remark("hint", f"your own code imports it, so it belongs in the spec: `lockgen add {mend.package}`")
