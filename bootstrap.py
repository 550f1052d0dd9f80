"""Run lockgen from a checkout with nothing installed but Python.

    python3 bootstrap.py solve environments/trax.toml    any lockgen command
    python3 bootstrap.py test [PYTEST ARGUMENTS]         the tests

It sets up `.venv` on first use, and again when `pyproject.toml` changes.
This file has to parse on Pythons too old to run lockgen, so that it can say so.
"""

import glob
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
IS_NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 11))"
NO_PYTHON = """\
error: lockgen needs Python 3.11 or newer, and none was found (this is {}.{})
hint: install Miniforge from https://github.com/conda-forge/miniforge, open a new terminal, and run this again"""
# pip makes the checkout importable with a .pth file. Python skips that file if it is flagged as hidden, as iCloud flags
# everything in a dot folder. So the checkout is also put on the path by a module, and when this script starts lockgen.
ADD_CHECKOUT = "import sys\nif {root!a} not in sys.path:\n    sys.path.append({root!a})\n".format(root=str(ROOT))
RUN_LOCKGEN = ADD_CHECKOUT + "import runpy\nrunpy.run_module('lockgen', run_name='__main__', alter_sys=True)"


def succeeds(*command: str) -> bool:
    try:
        return subprocess.call(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def pythons() -> "list[str]":
    """List this Python, those on the PATH, and those where Miniforge, Homebrew and pyenv put theirs."""
    names = ["python3." + str(minor) for minor in range(11, 20)] + ["python3", "python"]
    found = [sys.executable] + [shutil.which(name) or "" for name in names]
    for pattern in ("~/miniforge3/bin/python3", "~/.pyenv/versions/3.1[1-9]*/bin/python3", "/opt/homebrew/bin/python3"):
        found += sorted(glob.glob(os.path.expanduser(pattern)))  # noqa: PTH111, PTH207
    # Apple's own Python is too old, and without the developer tools it only opens a dialog.
    unusable = "/usr/bin/python3" if sys.platform == "darwin" else None
    return [path for path in found if path and path != unusable]


def fail(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(3)


def create_venv() -> None:
    new_enough = False
    for python in pythons():
        if succeeds(python, "-c", IS_NEW_ENOUGH):
            new_enough = True
            if succeeds(python, "-m", "venv", "--clear", str(VENV)):
                return
    if not new_enough:
        fail(NO_PYTHON.format(*sys.version_info))
    fail(
        f"error: no Python here can create a virtual environment in {VENV}\n"
        "hint: on Debian or Ubuntu, install python3-venv; or install Miniforge"
    )


def fingerprint() -> str:
    """Return a digest of the dependencies, the checkout's place, and the Python that the environment links to."""
    python = PYTHON.resolve() if PYTHON.exists() else Path()
    return hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT) + bytes(python)).hexdigest()


def set_up(extras: str) -> None:
    """Create `.venv` and install the checkout into it, unless that is done already."""
    stamp = VENV / "lockgen-bootstrap"
    if stamp.exists() and stamp.read_text() in (fingerprint() + extras, fingerprint() + "[dev]"):
        return
    print(f"setting up {VENV}", file=sys.stderr)
    if not succeeds(str(PYTHON), "-c", "import pip; " + IS_NEW_ENOUGH):
        create_venv()
    install = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", "." + extras]
    if subprocess.call(install, cwd=str(ROOT), stdout=sys.stderr):
        fail("error: lockgen's dependencies could not be installed; pip's message is above")
    for site_packages in VENV.glob("lib/python*/site-packages"):
        (site_packages / "sitecustomize.py").write_text(ADD_CHECKOUT)
    stamp.write_text(fingerprint() + extras)


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["test"]:
        set_up("[dev]")
        os.chdir(str(ROOT))
        command = ["-m", "pytest", "-n", "auto", *arguments[1:]]
    else:
        set_up("")
        command = ["-P", "-c", RUN_LOCKGEN, *arguments]
    os.execv(str(PYTHON), [str(PYTHON), *command])


if __name__ == "__main__":
    main()
