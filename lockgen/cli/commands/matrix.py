"""Show which versions of a package exist for which target and Python."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import lockgen
from lockgen.base.wording import counted
from lockgen.cli import output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("package", metavar="PACKAGE", help="a name, which may have a bound: 'h5py<3.12'")
    parser.add_argument("--spec", type=Path, help="use this spec's targets, channels and indexes")
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--python", metavar="3.N", action="append", default=[], help="only this Python (repeatable)")
    parser.add_argument("--all", action="store_true", help="show every version, not only the latest few")
    parser.add_argument("--offline", action="store_true", help="use only the cache")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    """Look the package up, and print the table."""
    from lockgen.solver.matrix import find_matrix
    from lockgen.spec.model import Spec

    spec = lockgen.load_spec(arguments.spec) if arguments.spec else Spec.default()
    targets = [wanted.target for wanted in spec.select(arguments.target)]
    with output.progress() as progress:
        progress(f"looking up {arguments.package}")
        result = find_matrix(
            spec, targets, arguments.package, arguments.python, every=arguments.all, offline=arguments.offline
        )
    if arguments.json:
        output.show_json(asdict(result))
        return
    names = [target.name for target in targets]
    output.show_table(
        [result.name, *names],
        ([version, *(_cell(row.get(name, {})) for name in names)] for version, row in result.cells.items()),
    )
    if result.versions_left_out:
        output.remark("note", f"--all shows {counted(result.versions_left_out, 'older version')}")


def _cell(by_python: dict[str, list[str]]) -> str:
    """Return a cell's text, such as "wheel 3.10-3.13, conda 3.11". A Python that it does not mention has nothing."""
    parts = []
    for form, label in (("wheel", "wheel"), ("conda", "conda"), ("sdist", "sdist only")):
        has_form = {minor: form in forms for minor, forms in by_python.items()}
        runs = [list(minors) for has, minors in groupby(has_form, has_form.get) if has]
        spans = [run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
        if spans:
            parts.append(f"{label} {' '.join(spans)}")
    return ", ".join(parts) or "nothing"
