"""Show what is locked, with each package's source, build, size and groups."""

from __future__ import annotations

import argparse
from dataclasses import asdict

from lockgen.base.wording import counted, format_size
from lockgen.cli import output, viewing


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `lockgen list`."""
    viewing.add_options(parser)
    parser.add_argument("--offline", action="store_true", help="give only the sizes that were looked up before")


def run(arguments: argparse.Namespace) -> None:
    """Print a table of packages for each target."""
    from lockgen.project.listing import Download, has_a_file, sizes_of

    folder, targets = viewing.chosen_targets(arguments)
    all_packages = [package for locked in targets for package in locked.packages]
    sizes = sizes_of(all_packages, folder, offline=arguments.offline)
    by_target = {}
    for locked in targets:
        packages = sorted(locked.packages, key=lambda package: package.name)
        download = Download.of(sizes[package.url] for package in packages if has_a_file(package))
        rows = [
            {
                "name": package.name,
                "version": package.version,
                "source": package.kind,
                "build": package.build if package.kind == "conda" else package.wheel_tag,
                "size": sizes.get(package.url),
                "groups": package.categories,
            }
            for package in packages
        ]
        by_target[locked.target.name] = {"packages": rows, "download": asdict(download)}
        if not arguments.json:
            output.show(f"{locked.target.name}: {counted(len(rows), 'package')}, {download} to download")
            header = ["package", "version", "source", "build", "size", "groups"]
            output.show_table(header, (map(_format_cell, row.values()) for row in rows))
            output.show()
    if arguments.json:
        output.show_json({"targets": by_target})


def _format_cell(value: object) -> str:
    if isinstance(value, int):
        return format_size(value)
    if isinstance(value, tuple):
        return ", ".join(value)
    return str(value or "-")
