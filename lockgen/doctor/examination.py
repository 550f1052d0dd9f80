"""All findings about a machine, the gravest first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from lockgen.base.errors import CheckError, Problem
from lockgen.base.wording import Level, Note
from lockgen.doctor.architecture import architecture_findings
from lockgen.doctor.building import building_findings
from lockgen.doctor.gpu import gpu_findings
from lockgen.host.facts import MachineFacts
from lockgen.lock.model import LockedTarget
from lockgen.project.fitness import install_obstacles
from lockgen.project.opened import open_lock, pick_target


@dataclass(frozen=True)
class Examination:
    # The name of the target that the machine was compared with.
    target: str | None
    findings: tuple[Note, ...]

    @property
    def healthy(self) -> bool:
        return all(finding.level != "error" for finding in self.findings)


def examine(survey: MachineFacts, path: Path | None = None, target: str | None = None) -> Examination:
    """Judge the machine, and with `path` compare it with that spec's, lock's or pack's target."""
    locked: LockedTarget | None = None
    findings: list[Note] = []
    if path:
        try:
            locked = pick_target(open_lock(path), target, survey.host)
            findings += _as_findings("unfit", install_obstacles(locked, survey.host))
        except CheckError as error:
            # A stale lock is one more finding, and no reason to keep quiet about the machine.
            findings += _as_findings("lock", error.problems)
    for judge in (architecture_findings, gpu_findings, building_findings):
        findings += judge(survey, locked)
    if folders := survey.variables.get("PYTHONPATH"):
        text = f"PYTHONPATH puts {folders} before the packages of every environment"
        findings.append(Note("note", text, id="pythonpath", fix="unset PYTHONPATH, unless it names only your own code"))
    findings.sort(key=lambda finding: get_args(Level).index(finding.level))
    return Examination(locked.target.name if locked else None, tuple(findings))


def _as_findings(name: str, problems: Iterable[Problem]) -> Iterator[Note]:
    for problem in problems:
        yield Note("error", "; ".join([problem.message, *problem.details]), id=name, fix="; ".join(problem.hints))
