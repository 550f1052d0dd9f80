"""Builders of real conda packages, wheels and sdists."""

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# A conda package's file with this in it gets the prefix's path in its place.
PLACEHOLDER = "/opt" + "/placehold" * 25


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def tar_of(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(as_bytes(content))
            info.mode = 0o755 if name.startswith("bin/") else 0o644
            tar.addfile(info, io.BytesIO(as_bytes(content)))
    return buffer.getvalue()


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), as_bytes(content))
    return buffer.getvalue()


def core_metadata(name, version, requires=(), extras=(), python=None, spec_version="2.1"):
    lines = [f"Metadata-Version: {spec_version}", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Python: {python}"] if python else []
    lines += [f"Provides-Extra: {extra}" for extra in extras]
    lines += [f"Requires-Dist: {requirement}" for requirement in requires]
    return "\n".join(lines) + "\n"


def _relocation(content):
    mode = "binary" if b"\0" in content else "text"
    return {"prefix_placeholder": PLACEHOLDER, "file_mode": mode} if PLACEHOLDER.encode() in content else {}


def conda_archive(index, files, suffix=".conda"):
    paths = [
        {
            "_path": name,
            "path_type": "hardlink",
            "sha256": hashlib.sha256(as_bytes(content)).hexdigest(),
            "size_in_bytes": len(as_bytes(content)),
            **_relocation(as_bytes(content)),
        }
        for name, content in files.items()
    ]
    info = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps({"paths": paths, "paths_version": 1})}
    if suffix == ".tar.bz2":
        return tar_of({**info, **files}, "w:bz2")
    stem = f"{index['name']}-{index['version']}-{index['build']}"
    return zip_of(
        {
            "metadata.json": json.dumps({"conda_pkg_format_version": 2}),
            f"pkg-{stem}.tar.zst": zstd.compress(tar_of(files)),
            f"info-{stem}.tar.zst": zstd.compress(tar_of(info)),
        }
    )


def wheel_archive(module, version, tag, metadata, files):
    info = f"{module}-{version}.dist-info"
    purelib = str(tag.endswith("any")).lower()
    files = {
        **files,
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: {purelib}\nTag: {tag}\n",
    }

    def row(name, content):
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        return f"{name},sha256={digest},{len(content)}\n"

    record = "".join(row(name, as_bytes(content)) for name, content in files.items())
    return zip_of({**files, f"{info}/RECORD": f"{record}{info}/RECORD,,\n"})
