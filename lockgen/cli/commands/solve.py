"""Write a spec's lock."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import lockgen
from lockgen.cli import output
from lockgen.wording import counted, listed

if TYPE_CHECKING:
    from lockgen import Lock, Resolution, Spec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", type=Path, help="the spec, a TOML file")
    parser.add_argument(
        "--target", metavar="T", action="append", default=[], help="solve only this target (repeatable)"
    )
    parser.add_argument("--upgrade", action="store_true", help="ignore the versions in the existing lock")
    parser.add_argument(
        "--upgrade-package",
        metavar="N",
        action="append",
        default=[],
        help="release one locked version (repeatable)",
    )
    parser.add_argument("--offline", action="store_true", help="use only the cache")
    parser.add_argument("--refresh", action="store_true", help="fetch index listings again, however recent")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    spec = lockgen.load_spec(arguments.spec)
    previous = _previous(spec, replacing=arguments.upgrade and not arguments.target)
    with output.progress() as progress:
        resolution = lockgen.solve(
            spec,
            previous=previous,
            targets=arguments.target,
            upgrade=arguments.upgrade,
            upgrade_packages=arguments.upgrade_package,
            offline=arguments.offline,
            refresh=arguments.refresh,
            progress=progress,
        )
    files = lockgen.write_lock(resolution.lock, spec.lock_path)
    report(resolution, files, changed=resolution.lock != previous, as_json=arguments.json)


def _previous(spec: Spec, *, replacing: bool) -> Lock | None:
    from lockgen.lock.read import NewerFormatError

    try:
        return lockgen.read_lock(spec.lock_path) if spec.lock_path.exists() else None
    except lockgen.InputError as error:
        if replacing and not isinstance(error, NewerFormatError):
            return None
        raise


def report(resolution: Resolution, files: list[Path], *, changed: bool, as_json: bool) -> None:
    from lockgen.lock.summary import named_versions, summary

    lock = resolution.lock
    if as_json:
        output.show_json(
            {
                "files": [str(file) for file in files],
                "changed": changed,
                "targets": {each.target.name: summary(each) for each in lock.targets},
                "notes": [asdict(note) for note in resolution.notes],
                "rules": [asdict(rule) for rule in resolution.rules],
            }
        )
    else:
        columns = [named_versions(each) for each in lock.targets]
        names = sorted({name for column in columns for name in column}, key=lambda name: (name != "python", name))
        rows = [[name, *(" ".join(column.get(name, "-")) for column in columns)] for name in names]
        totals = ["(all)", *(counted(len(each.packages), "package") for each in lock.targets)]
        output.show_table(["package", *(each.target.name for each in lock.targets)], [*rows, totals])

    def scope(targets: tuple[str, ...]) -> str:
        return f"[{', '.join(targets)}] " if 0 < len(targets) < len(lock.targets) else ""

    for rule in resolution.rules:
        output.remark("rule", f"{scope(rule.targets)}{rule.id}: {rule.reason}")
    for note in resolution.notes:
        output.remark(note.level, f"{scope(note.targets)}{note.text}")
    output.remark("wrote" if changed else "unchanged", listed(map(str, files)))
