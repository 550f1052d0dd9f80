"""Machines that have only a shell and a few tools, and a world that offers lockgen's own runtime."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from lockgen.spec.targets import PLATFORMS
from lockgen.wrapper.wheel import own_requirements

TOOLS = "cat chmod cp dd dirname env find grep ln ls mkdir mktemp mv readlink rm sha256sum tar tr uname wc"
# It installs an explicit file of local packages. The registry tier runs the real micromamba.
MICROMAMBA = f"""#!/bin/sh
[ "$1" = create ] || exit 0
[ -z "$CONDARC$MAMBA_ROOT_PREFIX" ] || exit 9
for argument; do
    case $previous in --file) list=$argument ;; --prefix) prefix=$argument ;; esac
    previous=$argument
done
mkdir "$prefix" && cp "$list" "$prefix/" || exit
exec {shlex.quote(shutil.which("tar"))} -xjf python-*.tar.bz2 -C "$prefix"
"""
# As pip it notes the wheels. Otherwise it is the tests' own Python, or the faster program in STAND_IN.
PYTHON = f"""#!/bin/sh
[ "$3" != pip ] || {{ printf '%s\\n' "$@" >"$(dirname "$0")/../pip.txt"; exit; }}
exec "${{STAND_IN:-{sys.executable}}}" "$@"
"""


def offer_runtime(world):
    """Publish stand-ins for everything that lockgen's runtime locks."""
    world.conda("micromamba 2.5.0", on=PLATFORMS, suffix=".tar.bz2", files={"bin/micromamba": MICROMAMBA})
    world.conda("python 3.13.999", on=PLATFORMS, suffix=".tar.bz2", files={"bin/python": PYTHON})
    world.conda("pip 24.0", provides=True)
    for requirement in own_requirements():
        floors = [bound.version for bound in requirement.specifier if bound.operator in (">=", "==", "~=")]
        extras = {extra: [] for extra in requirement.extras}
        world.pypi(f"{requirement.name} {max(floors, default='1')}", extras=extras)


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


class Machine:
    """An empty home, and a PATH with no Python, git or conda. `kind` picks the shell and the makers of the tools."""

    def __init__(self, root, kind="dash"):
        self.home, self.bin = root / "new home", root / "bin"
        self.home.mkdir()
        self.bin.mkdir()
        for name in TOOLS.split():
            self.link(name, program("busybox" if kind == "busybox" else name))
        for name in ("curl", "bzip2"):
            self.link(name, program(name))
        # bash is in POSIX mode when it is called sh, as it is on a Mac.
        self.link("sh", program("bash" if kind == "mac" else kind))
        if kind == "mac":
            self.link("tar", program("bsdtar"))
            (self.bin / "sha256sum").unlink()
            self.script("shasum", f'[ "$*" = "-a 256" ] && exec {program("sha256sum")}')
            # This is an Intel terminal on Apple Silicon.
            self.script("uname", "echo Darwin x86_64")
            self.script("sysctl", '[ "$*" = "-n hw.optional.arm64" ] && echo 1')

    def link(self, name, target):
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).symlink_to(target)

    def script(self, name, text):
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.bin / name).chmod(0o755)

    def start(self, folder, *arguments, **variables):
        """Start `sh ARGUMENTS` in a process group of its own."""
        network = {name: value for name, value in os.environ.items() if "proxy" in name.lower() or "SSL_" in name}
        return subprocess.Popen(
            [self.bin / "sh", *arguments],
            cwd=folder,
            env={**network, "HOME": str(self.home), "PATH": str(self.bin), **variables},
            text=True,
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )

    def run(self, folder, *arguments, stdin="", **variables):
        process = self.start(folder, *arguments, **variables)
        out, err = process.communicate(stdin, timeout=1800)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)
