"""Check this machine for setup problems and whether it can run a lock, and give a fix for each problem."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import CheckError, InputError
from lockgen.base.wording import listed
from lockgen.cli import output
from lockgen.cli.choosing import add_environment_option, chosen_source
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT

if TYPE_CHECKING:
    from lockgen.host.facts import Installation, MachineFacts


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="SPEC_OR_LOCK", type=Path, nargs="?", help="what to compare the machine with")
    add_environment_option(parser)
    parser.add_argument("--target", metavar="T", help="compare with this target, not the one that suits the machine")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--prefix", "-p", metavar="P", type=Path, help="the installed environment, if not the default")
    place.add_argument("--name", "-n", metavar="N", help="the installed environment's name for `conda activate`")
    parser.add_argument("--json", action="store_true", help="print the probed values and the findings as JSON")


def run(arguments: argparse.Namespace) -> int:
    from lockgen.doctor.examination import examine
    from lockgen.host.facts import probe_machine

    if arguments.environment != DEFAULT_ENVIRONMENT:
        arguments.path = chosen_source(arguments.path, arguments.environment)
    if arguments.target and not arguments.path:
        raise InputError("--target needs the spec or the lock that has that target")
    if (arguments.prefix or arguments.name) and not arguments.path:
        raise InputError("--prefix and --name need the spec or the lock that the environment was installed from")
    facts = probe_machine(arguments.path.parent if arguments.path else Path.cwd())
    examination = examine(facts, arguments.path, arguments.target, arguments.prefix, arguments.name)
    if arguments.json:
        findings = [finding.as_json(("id", "level", "text", "fix")) for finding in examination.findings]
        output.show_json(
            {"ok": examination.healthy, "target": examination.target, "findings": findings, "machine": asdict(facts)}
        )
    else:
        target = [("target", examination.target)] if examination.target else []
        output.show_table(["what", "found"], [*_rows(facts), *target])
        output.show()
        for finding in examination.findings:
            output.show(f"{finding.level}: {finding.text}")
            output.show(f"  fix: {finding.fix}")
        if not examination.findings:
            output.show("no findings")
    return 0 if examination.healthy else CheckError.exit_code


def _rows(facts: MachineFacts) -> list[tuple[str, str]]:
    def joined(*parts: str | bool | None) -> str:
        return ", ".join(part for part in parts if isinstance(part, str) and part) or "none found"

    def described(found: Installation | None) -> str:
        return joined(found.version, found.platform, found.path) if found else joined()

    host = facts.host
    gpus = dict.fromkeys(f"{gpu.name} (driver {gpu.driver})" for gpu in facts.gpus)
    return [
        ("platform", joined(host.platform, host.rosetta and "under Rosetta", facts.container and "in a container")),
        (
            "system",
            joined(host.macos and f"macOS {host.macos}", host.glibc and f"glibc {host.glibc}", host.musl and "musl"),
        ),
        ("processor", joined(facts.processor.name, facts.processor.arm and "Arm", facts.processor.avx and "AVX")),
        ("memory", f"{facts.memory / 2**30:.1f} GiB" if facts.memory else "unknown"),
        ("NVIDIA GPU", joined(bool(gpus) and listed(gpus), host.cuda and f"CUDA {host.cuda}")),
        ("python", described(facts.python)),
        ("conda", described(facts.conda)),
    ]
