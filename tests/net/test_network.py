"""The index and channel clients, against servers that differ in what they offer and how they fail."""

import asyncio
import io
import itertools
import os
import shutil
import ssl
import subprocess
import sys
import threading
import zipfile
from collections import Counter

import pytest
import trustme
from rattler.index import index_fs
from support.packages import core_metadata, wheel_archive
from support.server import Server
from support.world import World

LOCKED = ["app 1.0 wheel", "dep 1.0 wheel", "tool 1.0 conda"]


def fill(world):
    world.conda("tool 1.0", provides=True)
    # Large enough that reading it by ranges differs from downloading it.
    world.pypi("app 1.0", requires="dep<2", files={"app/data": os.urandom(1_000_000)})
    world.pypi("dep 1.0")
    world.pypi("dep 1.5", yanked="bad")
    world.pypi("dep 1.6", python=">=3.99")
    world.pypi("dep 2.0")
    world.spec("[dependencies]\napp = '*'\n[conda-dependencies]\ntool = '*'")


@pytest.fixture(autouse=True)
def filled(request, monkeypatch):
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "1")
    if "world" in request.fixturenames:
        fill(request.getfixturevalue("world"))


def wheel_requests(world):
    return [byte_range for path, byte_range in world.server.requests if path.endswith("app-1.0-py3-none-any.whl")]


def in_a_process(world, **variables):
    """rattler reads proxy and certificate variables once for each process."""
    hidden = ("no_proxy", "ssl_cert_file", "ssl_cert_dir", "requests_ca_bundle", "curl_ca_bundle", "pip_cert")
    environment = {name: value for name, value in os.environ.items() if name.lower() not in hidden}
    command = [sys.executable, "-m", "lockgen", "solve", world.spec_path]
    return subprocess.run(command, env={**environment, **variables}, capture_output=True, text=True)


@pytest.mark.parametrize("json_api", [True, False], ids=["json", "html"])
@pytest.mark.parametrize("way", ["pep-658", "ranges", "download"])
def test_metadata_comes_the_cheapest_way_and_the_lock_is_the_same(world, json_api, way):
    assert world.solve().code == 0
    expected = world.lock_path.read_bytes()
    world.lock_path.unlink()
    shutil.rmtree(world.root / "cache")
    world.server.requests.clear()
    world.server.json_api, world.server.pep_658, world.server.ranges = json_api, way == "pep-658", way != "download"

    assert world.solve().code == 0

    assert world.locked() == LOCKED
    assert world.lock_path.read_bytes() == expected
    asked = wheel_requests(world)
    assert len(asked) == (way != "pep-658") and all(asked)


def test_a_wheel_of_thousands_of_files_takes_three_requests_that_do_not_overlap(world):
    world.server.pep_658 = False
    files = {f"app/data/service-{at}/2026-12-01/model.json": os.urandom(200) for at in range(2000)}
    stored = zipfile.ZipFile(
        io.BytesIO(wheel_archive("app", "1.0", "py3-none-any", core_metadata("app", "1.0"), files))
    )
    with zipfile.ZipFile(deflated := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name in stored.namelist():
            wheel.writestr(name, stored.read(name))
    world.publish("app", "app-1.0-py3-none-any.whl", deflated.getvalue())
    assert world.solve().code == 0
    ranges = sorted(tuple(map(int, request.removeprefix("bytes=").split("-"))) for request in wheel_requests(world))
    assert len(ranges) <= 3 and ranges[0][0] > 0
    assert all(last < first for (_, last), (first, _) in itertools.pairwise(ranges))


def test_a_conda_package_of_thousands_of_files_takes_two_requests(world):
    world.conda("tool 2.0", provides=True, files={f"share/{os.urandom(32).hex()}": str(at) for at in range(6000)})
    assert world.solve().code == 0
    assert "tool 2.0 conda" in world.locked()
    assert sum(path.endswith("tool-2.0-0.conda") for path, _ in world.server.requests) == 2


def test_the_listings_of_locked_packages_do_not_wait_for_each_other(world):
    assert world.solve().code == 0
    asked, waits = threading.Event(), []

    def intercept(handler):
        if handler.path.endswith("/simple/dep/"):
            asked.set()
        elif handler.path.endswith("/simple/app/"):
            waits.append(asked.wait(10))

    world.server.intercept = intercept
    assert world.solve("--refresh").code == 0
    assert waits == [True]


def test_what_only_a_removed_entry_needed_is_not_asked_for(world):
    assert world.solve().code == 0
    world.pypi("other 1.0")
    world.spec("[dependencies]\nother = '*'")
    world.server.requests.clear()
    assert world.solve("--refresh").code == 0
    assert {path for path, _ in world.server.requests if "/simple/" in path} == {"/index/simple/other/"}


def test_a_server_that_refuses_ranges_gets_a_plain_download(world):
    world.server.pep_658 = False
    world.server.intercept = lambda handler: "Range" in handler.headers and handler.reply(501)
    assert world.solve().code == 0
    assert wheel_requests(world)[-1] is None


def test_a_second_solve_asks_the_index_nothing_and_offline_asks_nobody(world):
    assert world.solve().code == 0
    expected = world.lock_path.read_bytes()
    world.server.requests.clear()
    assert world.solve().code == 0
    assert not [path for path, _ in world.server.requests if path.startswith("/index")]
    world.server.requests.clear()
    world.lock_path.unlink()
    assert world.solve("--offline").code == 0
    assert world.server.requests == []
    assert world.lock_path.read_bytes() == expected


def test_an_upgrade_sees_a_release_that_the_cached_listing_lacks(world):
    world.solve()
    world.pypi("dep 1.1")
    assert world.solve("--upgrade").code == 0
    assert "dep 1.1 wheel" in world.locked()


@pytest.mark.parametrize("addition", ["[pypi-dependencies]\nnew = '*'", "[targets.osx-arm64]"])
def test_offline_never_takes_a_cache_miss_for_a_missing_package(world, addition):
    world.solve()
    before = world.lock_path.read_bytes()
    world.spec_path.write_text(world.spec_path.read_text() + addition)
    outcome = world.solve("--offline")
    assert (outcome.code, "is not in the cache" in outcome.err) == (3, True)
    assert world.lock_path.read_bytes() == before


def test_sharded_repodata_is_used_where_a_channel_has_it(world):
    world.conda("unrelated 1.0")
    asyncio.run(index_fs(world.served / "channel", write_shards=True, force=True))
    assert world.solve().code == 0
    assert world.locked() == LOCKED
    paths = [path for path, _ in world.server.requests]
    assert any("/shards/" in path for path in paths) and not any("repodata.json" in path for path in paths)
    world.lock_path.unlink()
    assert world.solve("--offline").code == 0


def test_what_an_entrys_conda_package_needs_is_fetched_while_the_index_is_read(world):
    world.conda("named 1.0", provides=True, depends="tool")
    world.spec("[dependencies]\napp = '*'\nnamed = '*'")
    asyncio.run(index_fs(world.served / "channel", write_shards=True, force=True))
    assert world.solve().code == 0
    shards = {path for path, _ in world.server.requests if "/shards/" in path}
    world.lock_path.unlink()
    shutil.rmtree(world.root / "cache")
    asked, waits = threading.Event(), []

    def intercept(handler):
        shards.discard(handler.path)
        if not shards:
            asked.set()
        if handler.path.endswith("/simple/dep/"):
            waits.append(asked.wait(10))

    world.server.intercept = intercept
    assert world.solve().code == 0
    assert waits == [True] and "tool 1.0 conda" in world.locked()


def test_a_folder_channel_is_locked_by_relative_path(world):
    shutil.copytree(world.served / "channel", world.project / "my channel")
    world.spec("channels = ['my channel']\n[conda-dependencies]\ntool = '*'")
    assert world.solve().code == 0
    text = world.lock_path.read_text()
    assert "url: ./my channel/noarch/tool-1.0-0.conda" in text and "needs lockgen" in text
    assert str(world.root) not in text


def cut_short(handler):
    handler.reply(200, b"{", {"Content-Length": "999"})
    handler.close_connection = True
    return True


def hang_up(handler):
    handler.close_connection = True
    return True


FAULTS = {
    "429": lambda handler: handler.reply(429, headers={"Retry-After": "0"}),
    "503": lambda handler: handler.reply(503),
    "reset": hang_up,
    "truncated": cut_short,
}
LASTING_FAULTS = {
    **FAULTS,
    "403": lambda handler: handler.reply(403),
    "login": lambda handler: handler.reply(200, b"<html><form>Log in</form>", {"Content-Type": "text/html"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(world, fault):
    seen = Counter()

    def first_time(handler):
        seen[handler.path] += 1
        return "/index/" in handler.path and seen[handler.path] == 1 and FAULTS[fault](handler)

    world.server.intercept = first_time
    assert world.solve().code == 0
    assert world.locked() == LOCKED


@pytest.mark.parametrize("fault", LASTING_FAULTS)
@pytest.mark.parametrize("place", ["/simple/dep/", "/files/dep-1.0", "/linux-64/repodata", "/tool-1.0"])
def test_a_lasting_fault_never_looks_like_a_missing_package(world, monkeypatch, fault, place):
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "0")
    world.pypi("dep 0.9")
    world.server.intercept = lambda handler: place in handler.path and LASTING_FAULTS[fault](handler)
    outcome = world.solve()
    assert outcome.code == 3, outcome.err
    assert world.server.url in outcome.err
    assert not world.lock_path.exists()


def test_a_file_that_is_junk_on_the_index_itself_is_skipped(world):
    world.publish("dep", "dep-1.2-py3-none-any.whl", b"not a zip")
    world.publish(
        "dep", "dep-1.3-py3-none-any.whl", wheel_archive("dep", "1.3", "py3-none-any", core_metadata("x", "9"), {})
    )
    assert world.solve().code == 0
    assert world.locked() == LOCKED


def test_a_damaged_cache_is_a_miss(world):
    world.solve()
    expected = world.lock_path.read_bytes()
    for file in (world.root / "cache").rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:9])
    world.lock_path.unlink()
    assert world.solve().code == 0
    assert world.lock_path.read_bytes() == expected


def test_a_cache_that_cannot_be_written_costs_only_time(world, monkeypatch):
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(world.spec_path / "below a file"))
    assert world.solve().code == 0
    assert world.locked() == LOCKED


def test_the_proxy_variable_is_honoured(world):
    proxy = Server(world.served)
    proxy.projects = world.server.projects
    try:
        done = in_a_process(world, HTTP_PROXY=proxy.url, http_proxy=proxy.url)
    finally:
        proxy.close()
    assert done.returncode == 0, done.stderr
    assert world.server.requests == []
    assert {path.split("/")[1] for path, _ in proxy.requests} == {"channel", "index"}


def test_the_certificate_variable_is_honoured(tmp_path):
    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    world = World(tmp_path, context)
    try:
        world.pythons()
        fill(world)
        refused = in_a_process(world, NO_PROXY="127.0.0.1", LOCKGEN_HTTP_RETRIES="0")
        trusted = in_a_process(world, NO_PROXY="127.0.0.1", REQUESTS_CA_BUNDLE=str(tmp_path / "ca.pem"))
    finally:
        world.server.close()
    assert (refused.returncode, trusted.returncode) == (3, 0), trusted.stderr


def test_a_403_means_missing_only_where_the_spec_says_so(world):
    world.pypi("lib 1.0")
    world.server.intercept = lambda handler: handler.path.startswith("/store/") and handler.reply(403)
    indexes = 'indexes = [{{ url = "@/store/simple"{} }}, "@/index/simple"]\n[dependencies]\nlib = "*"'
    world.spec(indexes.format(""))
    assert world.solve().code == 3
    world.spec(indexes.format(", missing-status = [403]"))
    assert world.solve().code == 0 and world.locked() == ["lib 1.0 wheel"]


def test_a_channel_that_answers_403_for_what_it_lacks_also_solves_offline(world):
    def refuse(handler):
        is_missing = not (world.served / handler.path.lstrip("/")).exists()
        return handler.path.startswith("/channel/") and is_missing and handler.reply(403)

    world.server.intercept = refuse
    world.conda("tool 1.0")
    world.spec("[conda-dependencies]\ntool = '*'")
    assert (outcome := world.solve()).code == 0, outcome.err
    world.lock_path.unlink()
    assert world.solve("--offline").code == 0 and world.locked() == ["tool 1.0 conda"]


def test_a_record_that_disagrees_with_its_file_name_is_the_channels_fault(world):
    world.conda("tool 1.0")
    repodata = world.served / "channel/noarch/repodata.json"
    repodata.write_text(repodata.read_text().replace('"version": "1.0"', '"version": "1.1"'))
    world.spec("[conda-dependencies]\ntool = '*'")
    outcome = world.solve()
    assert outcome.code and "tool-1.0-0.conda" in outcome.err and "bug in lockgen" not in outcome.err


def test_a_channel_with_only_noarch_solves_offline(world):
    world.conda("tool 1.0", channel="ours")
    world.spec('channels = ["@/ours", "@/channel"]\n[conda-dependencies]\ntool = \'*\'')
    assert world.solve().code == 0
    world.lock_path.unlink()
    assert world.solve("--offline").code == 0 and world.locked() == ["tool 1.0 conda"]


def test_a_conda_packages_extra_is_locked_where_it_is_asked_for(world):
    world.conda("plugin 1.0")
    world.conda("core 1.0")
    world.conda("tool 1.0", depends="core[extras=[more]]")
    repodata = world.served / "channel/noarch/repodata.json"
    repodata.write_text(
        repodata.read_text().replace('"name": "core"', '"extra_depends": {"more": ["plugin"]}, "name": "core"')
    )
    world.spec("[conda-dependencies]\ntool = '*'")
    assert (outcome := world.solve()).code == 0, outcome.err
    assert world.locked() == ["core 1.0 conda", "plugin 1.0 conda", "tool 1.0 conda"]
