"""Mirrors that keep files under their own paths, and indexes that give no upload times."""

import datetime
import gzip
import io
import re
import shutil
import zipfile

import pytest
from support.installs import python_says
from support.packages import core_metadata
from support.runnable import runnable_python
from support.server import Server

from lockgen.net.archives import creation_time
from lockgen.net.http import Http
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.listings import fetch_page
from lockgen.sources.pypi.releases import release_time

WHEEL = "my_app-1.0-py3-none-any.whl"


@pytest.fixture
def world(bare_world):
    return runnable_python(bare_world)


@pytest.fixture
def nexus(world, monkeypatch):
    """Return a function that sets the mirror, which has the wheel under packages/NAME/VERSION/ alone."""
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "0")
    world.pypi("my-app 1.0", files={"my_app.py": "NAME = 'mine'"})
    world.spec("[pypi-dependencies]\nmy-app = '*'")
    folder = world.root / "nexus/packages/my-app/1.0"
    folder.mkdir(parents=True)
    shutil.copy(world.served / "index/files" / WHEEL, folder)
    sha256 = world.server.projects["index"]["my-app"][WHEEL]["hashes"]["sha256"]
    page = f"<a href='../../packages/my-app/1.0/{WHEEL}#sha256={sha256}'>{WHEEL}</a>".encode()
    mirror = Server(world.root / "nexus")
    mirror.intercept = lambda handler: handler.path == "/simple/my-app/" and handler.reply(200, page)
    public = f"{world.server.url}/index"

    def use():
        monkeypatch.setenv(
            "LOCKGEN_MIRRORS", f"{public}/simple={mirror.url}/simple {public}/files={mirror.url}/packages"
        )
        return folder / WHEEL

    yield use
    mirror.close()


def block_public_index(world):
    world.server.intercept = lambda handler: handler.path.startswith("/index/") and handler.reply(403)


def test_the_lock_is_the_same_as_without_the_mirror(world, nexus):
    assert world.solve().code == 0
    expected = world.lock_path.read_bytes()
    world.lock_path.unlink()
    shutil.rmtree(world.root / "cache")
    world.server.requests.clear()
    nexus()

    assert world.solve().code == 0

    assert world.lock_path.read_bytes() == expected
    assert [path for path, _ in world.server.requests if path.startswith("/index/")] == ["/index/simple/my-app/"]


@pytest.mark.parametrize("source", ["env.toml", "env.conda-lock.yml"])
def test_a_good_lock_installs_through_the_mirror(world, nexus, source, tmp_path):
    assert world.solve().code == 0
    if source != "env.toml":
        world.spec_path.unlink()
    nexus()
    block_public_index(world)

    outcome = world.run("install", source, "--prefix", tmp_path / "prefix")

    assert outcome.code == 0, outcome.err
    assert python_says(tmp_path / "prefix", "import my_app; print(my_app.NAME)") == "mine"


def test_a_lock_from_behind_a_firewall_installs_outside_it(world, nexus, monkeypatch, tmp_path):
    nexus()
    block_public_index(world)
    assert world.solve().code == 0
    assert f"{world.server.url}/index/files/my-app/1.0/{WHEEL}" in world.lock_path.read_text()
    monkeypatch.delenv("LOCKGEN_MIRRORS")
    world.server.intercept = lambda handler: False

    outcome = world.run("install", "env.toml", "--prefix", tmp_path / "prefix")

    assert outcome.code == 0, outcome.err


def test_a_file_that_was_found_elsewhere_is_still_checked(world, nexus):
    assert world.solve().code == 0
    nexus().write_bytes(b"another file")
    outcome = world.run("install", "env.toml")
    assert outcome.code == 3 and re.search("has SHA-256 .* but the lock says", outcome.err)


def dated_wheel(date):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
        wheel.writestr(zipfile.ZipInfo("old-1.0.dist-info/METADATA", (*date, 0, 0, 0)), core_metadata("old", "1.0"))
    return data.getvalue()


def test_a_compiled_wheel_without_an_upload_time_is_dated_by_its_archive(world):
    world.server.json_api = False
    world.publish("old", "old-1.0-cp311-cp311-manylinux2014_x86_64.whl", dated_wheel((2022, 6, 1)))
    http = Http()
    (file,) = fetch_page(http, f"{world.server.url}/index/simple/old/")
    metadata = IndexFiles(http).metadata(file._replace(metadata=""))
    http.close()
    assert file.uploaded is None
    assert release_time(file, metadata) == datetime.datetime(2022, 6, 1, tzinfo=datetime.UTC)


@pytest.mark.parametrize("date", [(1980, 1, 1), (2010, 1, 1), (2016, 1, 1), (2020, 2, 2), (2022, 0, 0)])
def test_the_fixed_date_of_a_reproducible_build_is_not_believed(date):
    assert creation_time(io.BytesIO(dated_wheel(date))) is None


def test_an_sdist_is_dated_by_its_gzip_header():
    assert creation_time(io.BytesIO(gzip.compress(b"", mtime=1_600_000_000))).date() == datetime.date(2020, 9, 13)
    assert creation_time(io.BytesIO(gzip.compress(b"", mtime=0))) is None
