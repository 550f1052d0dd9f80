"""Show where the cache is and how large, or delete what is unused."""

from __future__ import annotations

import argparse

from lockgen.base.wording import format_size
from lockgen.cli import output


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    summaries = {
        "dir": "print the cache's folder",
        "size": "show how large the cache is",
        "prune": "delete the packages that no environment on this machine uses",
    }
    for name, summary in summaries.items():
        action = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        action.add_argument("--json", action="store_true", help="print the result as JSON")
        if name == "prune":
            action.add_argument(
                "--all", action="store_true", help="delete everything, including builds and index listings"
            )


def run(arguments: argparse.Namespace) -> None:
    from lockgen.net.cache import cache_dir
    from lockgen.prefix.pruning import cache_sizes, prune

    result: dict[str, object] = {"dir": str(cache_dir())}
    if arguments.action == "prune":
        freed = prune(
            everything=arguments.all, waiting=lambda: output.status("waiting for commands that use the cache")
        )
        output.remark("pruned", format_size(freed))
        result["freed"] = freed
    elif arguments.action == "size":
        sizes = cache_sizes()
        result.update(bytes=sum(sizes.values()), parts=sizes)
        if not arguments.json:
            rows = [*sizes.items(), ("(all)", sum(sizes.values()))]
            output.show_table(["part", "size"], ([part, format_size(size)] for part, size in rows))
    elif not arguments.json:
        output.show(str(cache_dir()))
    if arguments.json:
        output.show_json(result)
