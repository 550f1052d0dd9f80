"""Showing what a proof found."""

from __future__ import annotations

from lockgen.base.wording import counted, listed
from lockgen.cli import output
from lockgen.project.proof import Proof


def show_proof(proof: Proof) -> None:
    for mend in proof.mends:
        output.remark("failed", f"{mend.check}: {mend.error}")
        needer = f" for {mend.needed_by}" if mend.needed_by else ""
        output.remark(
            "added" if mend.requirement == mend.package else "held", f"{mend.requirement}{needer}: {mend.sides}"
        )
    where = f"a stand-in for {proof.target}" if proof.stand_in else proof.target
    after = f", after {counted(proof.trials, 'trial')}" if proof.trials else ""
    output.remark(
        "proven",
        f"{where} passed {listed(proof.checks) if proof.checks else 'its install; there is no check to run'}{after}",
    )
    if proof.unproven:
        output.remark("unproven", listed(proof.unproven))
