"""A conda package whose activation script prepares every build, whatever form the recipe's script has."""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
from pathlib import Path

ACTIVATION = "lockgen-activation"


def activation_package(work: Path) -> Path:
    script = Path(__file__).with_name("activation.sh").read_bytes()
    # rattler caches unpacked packages by name, version and build.
    build = hashlib.sha256(script).hexdigest()[:12]
    index = {"name": ACTIVATION, "version": "1", "build": build, "build_number": 0, "subdir": "noarch"}
    member = "etc/conda/activate.d/zz-lockgen.sh"
    paths = {"paths": [{"_path": member, "path_type": "hardlink"}], "paths_version": 1}
    contents = {
        "info/index.json": json.dumps({**index, "noarch": "generic", "depends": []}).encode(),
        "info/paths.json": json.dumps(paths).encode(),
        member: script,
    }
    path = work / f"{ACTIVATION}-1-{build}.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for name, data in contents.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path
