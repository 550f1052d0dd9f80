"""A conda package whose activation script prepares every build, whatever form the recipe's script has."""

from __future__ import annotations

import hashlib
import io
import json
import os
import shlex
import tarfile
from pathlib import Path

from lockgen.spec.targets import Target

ACTIVATION = "lockgen-activation"


# How conda-forge's compilers find Apple's SDK. rattler-build does not pass them on.
_MAC_VARIABLES = ("SDKROOT", "CONDA_BUILD_SYSROOT", "DEVELOPER_DIR")


def mac_exports(target: Target) -> str:
    variables = {name: os.environ[name] for name in _MAC_VARIABLES if name in os.environ}
    variables["MACOSX_DEPLOYMENT_TARGET"] = target.macos or ""
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items() if target.macos)


def activation_package(work: Path, target: Target) -> Path:
    # The compilers' own scripts run between these two. They read the exports, and may overwrite them.
    exports = mac_exports(target).encode()
    script = exports + Path(__file__).with_name("activation.sh").read_bytes()
    scripts = {"etc/conda/activate.d/00-lockgen.sh": exports, "etc/conda/activate.d/zz-lockgen.sh": script}
    # rattler caches unpacked packages by name, version and build.
    build = hashlib.sha256(script).hexdigest()[:12]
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
