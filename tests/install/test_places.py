"""Environments in awkward places: odd paths, read-only shares, nodes with no home, and folders that iCloud syncs."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.installs import install, lock, python_says
from support.packages import PLACEHOLDER
from support.runnable import HOST_PLATFORM, SITE_PACKAGES

from lockgen.install.environment import sync
from lockgen.prefix.activation import activated_environment
from lockgen.prefix.claims import RecordRow, parse_record
from lockgen.prefix.scripts import quote_prefix_in
from lockgen.prefix.sync import Policy
from lockgen.project.opened import open_lock

SHELL_SCRIPT = """#!/bin/sh
# It's a comment, with one apostrophe.
bare=PREFIX/lib; echo "$bare"
echo "PREFIX/lib"
echo 'PREFIX/lib'
echo "$(dirname "PREFIX/lib/x")"
cat <<END
PREFIX/lib
END
cat <<'END'
PREFIX/lib
END
"""


@pytest.mark.parametrize("folder", ["a b", "a$b", "a `touch ran` #1", "$(touch ran)", "a;touch ran&(b)*"])
def test_a_shell_script_sees_the_path_as_text(tmp_path, folder):
    prefix = Path("/opt", folder)
    script = quote_prefix_in("tool", SHELL_SCRIPT.replace("PREFIX", str(prefix)).encode(), prefix)
    assert subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True) == f"{prefix}/lib\n" * 6
    assert not (tmp_path / "ran").exists()
    data = f'path = "{prefix}"'.encode()
    assert quote_prefix_in("settings.py", data, prefix) == data


def test_every_kind_of_script_runs_in_a_prefix_that_looks_like_shell_code(world, tmp_path):
    link = {"noarch": {"type": "python", "entry_points": ["entry = entry:main"]}, "package_metadata_version": 1}
    module = "import sys\ndef main(): print(sys.prefix)\n"
    world.conda(
        "entry 1.0",
        provides=True,
        files={"site-packages/entry/__init__.py": module, "info/link.json": json.dumps(link)},
    )
    files = {
        "bin/script": f"#!{PLACEHOLDER}/bin/python\n{module}main()",
        "bin/.tool-post-link.sh": 'echo "$PREFIX $PKG_NAME $TOOL_HOME" > "$PREFIX/said"',
        "etc/conda/activate.d/tool.sh": f'export TOOL_HOME="{PLACEHOLDER}"',
    }
    world.conda("tool 1.0", on=HOST_PLATFORM, files=files)
    lock(world, "[conda-dependencies]\nentry = '*'\ntool = '*'")
    prefix = tmp_path / "my $work `exit 1`"
    install(world, "--prefix", prefix)
    for name in ("entry", "script"):
        assert subprocess.check_output([prefix / "bin" / name], text=True) == f"{prefix}\n"
    assert (prefix / "said").read_text() == f"{prefix} tool {prefix}\n"
    assert activated_environment(prefix, {})["TOOL_HOME"] == str(prefix)
    assert world.run("verify", "--static", "--prefix", prefix).code == 0


def test_compiling_covers_an_environment_that_is_already_installed(world, prefix, site):
    world.conda("alpha 1.0", provides=True)
    world.pypi("beta 1.0", files={"beta.py": "", "template.py": "print 'not Python 3'"})
    lock(world, "[conda-dependencies]\nalpha = '*'\n[pypi-dependencies]\nbeta = '*'")
    install(world)
    opened = open_lock(world.spec_path)
    assert not sync(opened, opened.lock.targets[0], prefix, policy=Policy(compile_bytecode=True)).written
    compiled = {path: path.stat().st_mtime_ns for path in site.rglob("*.pyc")}
    assert {path.name.partition(".")[0] for path in compiled} == {"__init__", "beta"}
    python_says(prefix, "import alpha, beta; print()")
    assert {path: path.stat().st_mtime_ns for path in site.rglob("*.pyc")} == compiled
    assert install(world)["changed"] is False


def test_a_pack_installs_where_the_cache_cannot_be_written(world, tmp_path, monkeypatch):
    world.pypi("beta 1.0")
    lock(world, "[pypi-dependencies]\nbeta = '*'")
    assert world.run("pack", "env.toml", "--output", "p.lockgen.zip").code == 0
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", f"{os.devnull}/cache")
    (tmp_path / "node").mkdir()
    install(world, "--prefix", tmp_path / "node/env", source="p.lockgen.zip")
    assert python_says(tmp_path / "node/env", "import beta; print(beta.__version__)") == "1.0"
    assert [path.name for path in (tmp_path / "node").iterdir()] == ["env"]


EDITABLE_BACKEND = """
import os, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    files = {
        "mine.pth": os.path.abspath("src") + "\\nimport sys; sys.hooks = 1\\n",
        "mine-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: mine\\nVersion: 1\\n",
        "mine-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    files["mine-1.dist-info/RECORD"] = "".join(f"{path},,\\n" for path in [*files, "mine-1.dist-info/RECORD"])
    with zipfile.ZipFile(os.path.join(folder, "mine-1-py3-none-any.whl"), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return "mine-1-py3-none-any.whl"
"""


def test_an_editable_entry_works_when_python_skips_its_pth_file(world, prefix):
    project = world.project / "mine"
    (project / "src").mkdir(parents=True)
    (project / "src/mine.py").write_text("")
    (project / "src/sitecustomize.py").write_text("import sys; sys.customized = True")
    (project / "backend.py").write_text(EDITABLE_BACKEND)
    (project / "pyproject.toml").write_text(
        '[project]\nname = "mine"\nversion = "1"\n'
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    lock(world, '[pypi-dependencies]\nmine = { path = "mine", editable = true }')
    install(world)
    program = "import mine, sys; print(sys.hooks, sys.customized)"
    assert python_says(prefix, program) == "1 True"
    # Only macOS has the flag that hides a file, so here the file is taken away.
    (prefix / SITE_PACKAGES / "mine.pth").unlink()
    assert python_says(prefix, program) == "1 True"
    lock(world, "")
    install(world)
    assert not (prefix / SITE_PACKAGES / "sitecustomize.py").exists()


def test_a_record_is_read_as_leniently_as_pip_reads_it():
    rows = parse_record(b'a.py,sha256=AAEC,3\r\n\r\n"b,c.py",md5=AA,\nshort.py\n')
    assert rows == [RecordRow("a.py", "sha256=AAEC", 3), RecordRow("b,c.py", "md5=AA", None), ("short.py", "", None)]
    assert [row.sha256 for row in rows] == ["000102", None, None]
