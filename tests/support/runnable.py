"""A tiny conda `python` that really runs: it starts the tests' own interpreter with the prefix as its home."""

import platform
import shlex
import sys
from pathlib import Path

from lockgen.spec.targets import PLATFORMS

PYTHON_MINOR = "{}.{}".format(*sys.version_info)
SITE_PACKAGES = f"lib/python{PYTHON_MINOR}/site-packages"
HOST_PLATFORM = next(
    name
    for name, facts in PLATFORMS.items()
    if (facts.system, facts.machine) == (platform.system(), platform.machine())
)


def runnable_python(world):
    """Give a bare world Python and a stand-in for pip. Its specs then default to this Python and this platform."""
    interpreter = Path(sys.executable).resolve()
    launcher = f'#!/bin/bash\nexec -a "$0" {shlex.quote(str(interpreter))} "$@"\n'
    files = {
        **{f"bin/{name}": launcher for name in ("python", "python3", f"python{PYTHON_MINOR}")},
        "pyvenv.cfg": f"home = {interpreter.parent}\ninclude-system-site-packages = false\n",
        f"{SITE_PACKAGES}/README.txt": "Third-party packages go here.\n",
    }
    world.conda(f"python {platform.python_version()}", on=PLATFORMS, files=files)
    world.conda("pip 24.0", provides=True)
    write_spec = world.spec

    def spec(text):
        head = "" if text.startswith("python =") or "\npython =" in text else f'python = "{PYTHON_MINOR}"\n'
        write_spec(head + text + ("" if "[targets." in text else f"\n[targets.{HOST_PLATFORM}]\n"))

    world.spec = spec
    return world
