"""Collects all findings about a machine, the most serious first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from lockgen.base.errors import CheckError, Problem
from lockgen.base.wording import Level, Note
from lockgen.doctor.gpu import gpu_findings
from lockgen.doctor.machine import architecture_findings, building_findings
from lockgen.host.facts import MachineFacts
from lockgen.install.gpu import unused_gpu_note
from lockgen.install.places import remembered_target
from lockgen.lock.model import LockedTarget
from lockgen.prefix.state import read_state
from lockgen.project.fitness import install_obstacles
from lockgen.project.opened import OpenedLock, open_lock, pick_target, resolve_prefix


@dataclass(frozen=True)
class Examination:
    """What `doctor` found, and the name of the target that the machine was compared with, if any."""

    target: str | None
    findings: tuple[Note, ...]

    @property
    def healthy(self) -> bool:
        return all(finding.level != "error" for finding in self.findings)


def examine(
    facts: MachineFacts,
    path: Path | None = None,
    target: str | None = None,
    prefix: Path | None = None,
    name: str | None = None,
) -> Examination:
    """Judge the machine and, given the `path` of a spec, a lock or a pack, compare it with one of that file's targets.

    `prefix` or `name` says where the environment is installed, if not in the default place.
    """
    opened: OpenedLock | None = None
    locked: LockedTarget | None = None
    findings: list[Note] = []
    if path:
        try:
            opened = open_lock(path)
            locked = pick_target(opened, target, facts.host)
            findings += _as_findings("unfit", install_obstacles(locked, facts.host))
        except CheckError as error:
            # A stale lock is one more finding, and no reason to keep quiet about the machine.
            findings += _as_findings("lock", error.problems)
    if opened and locked:
        place = resolve_prefix(opened, prefix, name)
        named = read_state(place).target if prefix or name else remembered_target(opened, facts.host.platform)
        installed = opened.lock.target(named or "") or locked
        unused_gpu = unused_gpu_note(opened, installed, facts.host, place if prefix or name else None)
        # A user who names the CPU target has chosen it on purpose.
        if unused_gpu and installed.target.name != target:
            findings.append(unused_gpu)
        # Jobs will run the installed target, even if another suits this machine better.
        if target is None and installed.target.cuda and installed.target.platform == facts.host.platform:
            locked = installed
    findings += architecture_findings(facts, locked)
    findings += gpu_findings(facts, opened, locked)
    findings += building_findings(facts, locked)
    python_path = facts.variables.get("PYTHONPATH")
    if python_path:
        text = f"PYTHONPATH puts {python_path} before the packages of every environment"
        findings.append(Note("note", text, id="pythonpath", fix="unset PYTHONPATH, unless it names only your own code"))
    findings.sort(key=lambda finding: get_args(Level).index(finding.level))
    return Examination(locked.target.name if locked else None, tuple(findings))


def _as_findings(name: str, problems: Iterable[Problem]) -> Iterator[Note]:
    for problem in problems:
        yield Note("error", "; ".join([problem.message, *problem.details]), id=name, fix="; ".join(problem.hints))
