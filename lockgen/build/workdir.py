"""This module prepares the temporary folder of a build, with its activation scripts and its channels' credentials."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import json
import os
import re
import shlex
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from lockgen.base.errors import SystemFault
from lockgen.base.process import watchdog
from lockgen.net.access import Access
from lockgen.spec.targets import Target

ACTIVATION = "lockgen-activation"
# conda-forge's compilers find Apple's SDK through these variables, which rattler-build does not pass on.
_CREDENTIALS = "credentials.json"
_MAC_VARIABLES = ("SDKROOT", "CONDA_BUILD_SYSROOT", "DEVELOPER_DIR")
# With no message, lockgen was killed, so the build's processes get a second to die before their folder goes.
_DELETE_FOLDER = '[ -n "$message" ] || sleep 1; chmod -R u+w "$1"; rm -rf "$1"'


@contextlib.contextmanager
def work_folder() -> Iterator[Path]:
    """Yield an empty folder to build in, and delete it afterwards, even if lockgen is killed."""
    folder = Path(tempfile.mkdtemp(prefix="lockgen-", dir=_plain_temporary_folder()))
    with watchdog(_DELETE_FOLDER, folder) as tell_watchdog:
        try:
            yield folder
        finally:
            tell_watchdog("finished")


def _plain_temporary_folder() -> str:
    """Return a temporary folder with no space or odd character in its path, since those break compilers."""
    for folder in map(os.path.realpath, (tempfile.gettempdir(), "/var/tmp", "/tmp")):
        if re.fullmatch(r"[A-Za-z0-9_./+-]+", folder) and os.access(folder, os.W_OK):
            return folder
    raise SystemFault("there is no folder to build in", hint="set TMPDIR to a folder whose path has no space")


def mac_exports(target: Target) -> str:
    """Return shell lines that export the SDK's location and the oldest macOS, or "" if the target is not a Mac."""
    variables = {name: os.environ[name] for name in _MAC_VARIABLES if name in os.environ}
    variables["MACOSX_DEPLOYMENT_TARGET"] = target.macos or ""
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items() if target.macos)


def activation_package(work: Path, target: Target) -> Path:
    """Write a conda package whose activation scripts prepare the build, and return its path.

    This works whatever form the recipe's own script has.
    """
    # The compilers' scripts run between our two scripts. They need the exports, and may overwrite them.
    exports = mac_exports(target).encode()
    script = exports + Path(__file__).with_name("activation.sh").read_bytes()
    # Everything has been fetched by then, so the build's own code need not find the channels' credentials.
    first = f'rm -f "$RECIPE_DIR/../{_CREDENTIALS}"\n'.encode() + exports
    scripts = {"etc/conda/activate.d/00-lockgen.sh": first, "etc/conda/activate.d/zz-lockgen.sh": script}
    # rattler caches unpacked packages by name, version and build.
    build = hashlib.sha256(first + script).hexdigest()[:12]
    index = {"name": ACTIVATION, "version": "1", "build": build, "build_number": 0, "subdir": "noarch"}
    paths = {"paths": [{"_path": member, "path_type": "hardlink"} for member in scripts], "paths_version": 1}
    contents = {
        "info/index.json": json.dumps({**index, "noarch": "generic", "depends": []}).encode(),
        "info/paths.json": json.dumps(paths).encode(),
        **scripts,
    }
    path = work / f"{ACTIVATION}-1-{build}.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for name, data in contents.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def channel_options(channels: Iterable[str], work: Path) -> tuple[list[str], Path]:
    """Return the channels' addresses with the user's mirrors applied, and a file of their credentials.

    The file is in `work`, which only its owner can enter.
    """
    access = Access()
    urls = [access.through_mirror(channel) for channel in channels]
    secrets: dict[str, object] = {}
    for host in filter(None, (urlsplit(url).hostname for url in urls)):
        scheme, _, secret = (access.authorization(host) or "").partition(" ")
        if scheme == "Basic":
            user, _, password = base64.b64decode(secret).decode().partition(":")
            secrets[host] = {"BasicHTTP": {"username": user, "password": password}}
        elif secret:
            secrets[host] = {"BearerToken": secret}
    file = work / _CREDENTIALS
    file.write_text(json.dumps(secrets), encoding="utf-8")
    return urls, file
