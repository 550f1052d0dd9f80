"""The plugin that pytest loads in a proof's environment. It must work on Python 3.8 and any pytest, without lockgen.

It writes down which tests fail. If the file of wanted tests beside it lists any, only those run.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent
_WANTED = (_FOLDER / "wanted").read_text("utf-8").splitlines()
_WANTED_FILES = {test.partition("::")[0] for test in _WANTED}


def pytest_configure(config: Any) -> None:
    """Keep pytest from importing the other files of tests, which can take longer than the tests themselves."""
    files = [Path(str(config.rootdir), name) for name in sorted(_WANTED_FILES)]
    if files and all(file.is_file() for file in files):
        config.args = list(map(str, files))


def pytest_collection_modifyitems(items: list[Any]) -> None:
    """Drop the tests that are not wanted. If none is left, as when a parameter's name has changed, all stay."""
    items[:] = [item for item in items if item.nodeid in _WANTED or item.nodeid.partition("::")[0] in _WANTED] or items


def pytest_runtest_logreport(report: Any) -> None:
    """Write down a failed test, or a file that cannot be collected, with the line at which it failed."""
    if report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        with (_FOLDER / "failed").open("a", encoding="utf-8") as file:
            file.write(f"{crash.path}:{crash.lineno}\t{report.nodeid}\n" if crash else f"\t{report.nodeid}\n")


pytest_collectreport = pytest_runtest_logreport
