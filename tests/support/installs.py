"""Looking at installed prefixes, running lockgen as a process of its own, and sdists that really build."""

import hashlib
import json
import os
import signal
import subprocess
import sys

import lockgen
from support.packages import core_metadata, tar_of

LOCKGEN = [sys.executable, "-m", "lockgen"]

# A build backend with no dependencies. It notes what it could import, and takes its tag from the sdist.
BACKEND = """
import importlib.util, os, pathlib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    metadata = pathlib.Path("PKG-INFO").read_text()
    name, version = (line.split(": ")[1] for line in metadata.splitlines()[1:3])
    tag = pathlib.Path("TAG").read_text()
    if tag == "fail":
        raise SystemExit("the backend gave up")
    if log := os.environ.get("BUILD_LOG"):
        with open(log, "a") as file:
            print(name, file=file)
    seen = [module for module in ("pip", "pytest", "neighbour") if importlib.util.find_spec(module)]
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"SEEN = {seen!r}\\n",
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": f"Wheel-Version: 1.0\\nGenerator: tests\\nRoot-Is-Purelib: true\\nTag: {tag}\\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
    wheel = f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(os.path.join(folder, wheel), "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return wheel
"""

# It copies mine.py, or links to it, and adds the requirements in a file that only it knows about.
PROJECT_BACKEND = """
import os, pathlib, zipfile

def build(folder, files):
    hidden = pathlib.Path("hidden.txt")
    requires = "".join(f"Requires-Dist: {name}\\n" for name in (hidden.read_text().split() if hidden.exists() else ()))
    files["mine-1.0.dist-info/METADATA"] = "Metadata-Version: 2.1\\nName: mine\\nVersion: 1.0\\n" + requires
    files["mine-1.0.dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files["mine-1.0.dist-info/RECORD"] = "".join(f"{path},,\\n" for path in [*files, "mine-1.0.dist-info/RECORD"])
    with zipfile.ZipFile(os.path.join(folder, "mine-1.0-py3-none-any.whl"), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return "mine-1.0-py3-none-any.whl"

def build_wheel(folder, config_settings=None, metadata_directory=None):
    return build(folder, {"mine.py": pathlib.Path("mine.py").read_text()})

def build_editable(folder, config_settings=None, metadata_directory=None):
    return build(folder, {"mine.pth": os.getcwd()})
"""
PYPROJECT = (
    '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n[project]\nname = "mine"\nversion = "1.0"\n'
)


def buildable_sdist(world, name, tag="py3-none-any"):
    """Publish version 1.0 as an sdist alone, and the backend that builds it. The tag "fail" fails the build."""
    world.pypi("backend 1.0", files={"backend.py": BACKEND})
    members = {
        "PKG-INFO": core_metadata(name, "1.0", spec_version="2.2"),
        "pyproject.toml": '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n',
        "TAG": tag,
    }
    data = tar_of({f"{name}-1.0/{path}": text for path, text in members.items()}, "w:gz")
    world.publish(name, f"{name}-1.0.tar.gz", data)


def lock(world, spec, *arguments):
    world.spec(spec)
    outcome = world.solve("--refresh", *arguments)
    assert outcome.code == 0, outcome.err


def install(world, *arguments, source="env.toml"):
    """Install, which must succeed, and return the JSON report."""
    outcome = world.run("install", source, "--json", *arguments)
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def names(packages):
    return sorted(package["name"] for package in packages)


def default_prefix(world):
    return world.project / ".lockgen/envs/env"


def python_says(prefix, code):
    done = subprocess.run([prefix / "bin/python", "-I", "-c", code], capture_output=True, text=True)
    return (done.stdout or done.stderr.splitlines()[-1]).strip()


def contents(prefix):
    """Every folder, link and file with its hash, apart from bytecode and the installers' own records."""
    found = {}
    for root, folders, files in os.walk(prefix):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in [*folders, *files]:
            path = prefix / root / name
            if name == "lockgen-inputs":
                continue
            if path.is_symlink():
                value = str(path.readlink())
            elif path.is_dir() or path.parent.name == "conda-meta" or name in ("RECORD", "uv_cache.json"):
                value = "present"
            else:
                value = hashlib.sha256(path.read_bytes().replace(bytes(prefix), b"PREFIX")).hexdigest()
            found[str(path.relative_to(prefix))] = value
    return found


def start(folder, *arguments, **options):
    """lockgen in a process group of its own."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # In a background job Ctrl-C is ignored, and only a handler of our own keeps a child from inheriting that.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(
        [*LOCKGEN, *map(str, arguments)], cwd=folder, text=True, start_new_session=True, **{**pipes, **options}
    )


def finish(process):
    out, err = process.communicate(timeout=1800)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def succeed(folder, *arguments, **options):
    """Run lockgen as a process, which must exit with 0."""
    done = finish(start(folder, *arguments, **options))
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def printed(folder, *arguments, **options):
    return succeed(folder, *arguments, **options).stdout.strip()


def solved(folder, spec, *arguments, name="env", **options):
    (folder / f"{name}.toml").write_text(spec)
    succeed(folder, "solve", f"{name}.toml", *arguments, **options)
    return lockgen.read_lock(folder / f"{name}.conda-lock.yml")


def kill_with_children(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    return finish(process)
