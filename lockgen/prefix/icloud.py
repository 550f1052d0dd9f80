"""Keeps a prefix's .pth files working in a folder that iCloud syncs. Editable installs depend on them.

iCloud flags the files in a dot folder such as .lockgen as hidden, and Python skips a hidden .pth file. Clearing the
flag does not last, but Python does import a hidden module. So a sitecustomize.py repeats what the .pth files say.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from lockgen.base.files import write_atomically
from lockgen.lock.model import LockedTarget
from lockgen.prefix.claims import site_packages_of
from lockgen.prefix.installed import Installed

_HEADER = b"# Written by lockgen. It applies the .pth files that Python skips because iCloud has hidden them.\n"
# setuptools' lines for namespace packages look for a variable called `sitedir` in the frame that runs them.
_MODULE = """\
import os
import stat
import sys


def _was_skipped(path):
    return not os.path.exists(path) or getattr(os.lstat(path), "st_flags", 0) & stat.UF_HIDDEN


def _apply(sitedir, files):
    for name, record, lines in files:
        is_installed = os.path.exists(os.path.join(sitedir, record))
        if is_installed and _was_skipped(os.path.join(sitedir, name)):
            for line in lines:
                path = os.path.abspath(os.path.join(sitedir, line))
                if line.startswith(("import ", "import\\t")):
                    exec(line)
                elif path not in sys.path and os.path.exists(path):
                    sys.path.append(path)


def _import_next_sitecustomize(sitedir):
    for folder in sys.path[sys.path.index(sitedir) :]:
        if folder != sitedir and os.path.lexists(os.path.join(folder, "sitecustomize.py")):
            import runpy

            runpy.run_path(os.path.join(folder, "sitecustomize.py"), run_name="sitecustomize")
            return


_apply(os.path.dirname(__file__), {files!a})
_import_next_sitecustomize(os.path.dirname(__file__))
"""


def own_sitecustomize(prefix: Path) -> list[str]:
    """List the sitecustomize.py files that lockgen wrote, so that an install can delete them first."""
    modules = prefix.glob("lib/python*/site-packages/sitecustomize.py")
    return [str(path.relative_to(prefix)) for path in modules if path.is_file() and _is_ours(path)]


def _is_ours(module: Path) -> bool:
    return module.read_bytes().startswith(_HEADER)


def write_sitecustomize(prefix: Path, locked: LockedTarget, packages: Sequence[Installed]) -> None:
    """Write the module on a Mac, or wherever the lock has an editable entry. An existing one is left alone."""
    site = site_packages_of(locked)
    is_needed = locked.target.system == "Darwin" or any(package.editable for package in locked.packages)
    if not site or not is_needed or os.path.lexists(prefix / site / "sitecustomize.py"):
        return
    files = []
    for package in packages:
        for path in package.files:
            folder, _, name = path.rpartition("/")
            if name.endswith(".pth") and folder == site and (prefix / path).is_file():
                text = os.fsdecode((prefix / path).read_bytes())
                lines = [line.rstrip() for line in text.splitlines() if line.strip() and not line.startswith("#")]
                files.append((name, os.path.relpath(package.record, site), lines))
    if files:
        module = _HEADER + _MODULE.format(files=sorted(files)).encode()
        write_atomically({prefix / site / "sitecustomize.py": module}, durable=False)
