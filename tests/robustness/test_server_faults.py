"""Each fault ends in the right lock or in exit 3, and leaves nothing in the cache that misleads a later solve."""

import gzip
import json
import time

import pytest
from support.packages import core_metadata

LISTING, LINKS, UNHASHED = "/simple/app/", "/links/all.html", "/links/cuda/dep-2.0"
WHEEL = "/files/app-1.0-py3-none-any.whl"
REPODATA, SHARD_INDEX, SHARD = "/first/linux-64/repodata.json", "/first/linux-64/repodata_shards", "/linux-64/shards/"
HTML, JSON = {"Content-Type": "text/html"}, {"Content-Type": "application/json"}


def answer(status, body=b"", headers=None):
    return lambda handler: handler.reply(status, body, headers)


def raw(data, then=lambda handler: None):
    def reply(handler):
        handler.close_connection = True
        handler.wfile.write(data)
        then(handler)
        return True

    return reply


def drip(handler):
    for _ in range(600):
        handler.wfile.write(b"x")
        time.sleep(0.1)


def stall(handler):
    handler.connection.settimeout(60)
    handler.rfile.read(1)


def at(world, place, fault):
    """For repodata.json, its compressed forms stay absent."""

    def intercept(handler):
        is_there = handler.path.endswith(place) if place in (REPODATA, WHEEL) else place in handler.path
        return is_there and fault(handler)

    world.server.intercept = intercept


def assert_refused_then_right(world, says=""):
    outcome = world.solve()
    assert (outcome.code, world.lock_path.exists()) == (3, False), outcome.err
    assert world.server.url in outcome.err and says in outcome.err
    offline = world.solve("--offline")
    assert (offline.code, world.lock_path.exists()) == (3, False), offline.err
    world.server.intercept = lambda handler: False
    assert_right(world)


def assert_right(world):
    outcome = world.solve()
    assert outcome.code == 0, outcome.err
    assert world.locked() == world.right


FAULTS = {
    "404": answer(404),
    "304": answer(304),
    "503": answer(503),
    "empty": answer(200, b"", HTML),
    "maintenance": answer(200, b"<html><h1>Back soon</h1></html>", HTML),
    "login": answer(200, b'<a href="/vpn-2.0.zip">VPN</a><form><input type="password"></form>', HTML),
    "json-error": answer(200, b'{"error": "quota"}', JSON),
    "json-shape": answer(200, b'{"files": {}}', JSON),
    "json-deep": answer(200, b"[" * 100_000, JSON),
    "loop": lambda handler: handler.reply(302, headers={"Location": handler.path}),
    "to-a-404": answer(302, headers={"Location": "/sign-in"}),
    "to-a-file": answer(302, headers={"Location": "file:///"}),
    "to-nonsense": answer(302, headers={"Location": "http://[/"}),
    "cut-page": raw(b'HTTP/1.1 200 OK\r\n\r\n<html><a href="app-0.9-py3-none-any.whl">a</a>'),
    "cut-zip": raw(b"HTTP/1.1 200 OK\r\n\r\nPK\x03\x04"),
    "cut-gzip": answer(200, gzip.compress(b"Links for app" * 99)[:-9], {**HTML, "Content-Encoding": "gzip"}),
}
CASES = {
    LISTING: [name for name in FAULTS if name not in ("404", "503", "cut-zip")],
    LINKS: ["404", "maintenance", "login"],
    UNHASHED: ["404", "empty", "login", "json-error", "cut-zip"],
    REPODATA: ["304", "empty", "json-error", "loop", "to-a-404"],
    SHARD_INDEX: ["503", "login"],
    SHARD: ["404", "503", "empty", "login"],
    "/tool-2.0": ["404", "json-error"],
    "/files/app-1.0": ["404", "json-error"],
}


@pytest.mark.parametrize(("place", "fault"), [(place, fault) for place in CASES for fault in CASES[place]])
def test_a_fault_is_never_taken_for_an_absence(tempting, place, fault):
    if place in (SHARD, SHARD_INDEX):
        tempting.shard()
    at(tempting, place, FAULTS[fault])
    assert_refused_then_right(tempting)


def test_a_platform_that_had_packages_cannot_vanish(tempting):
    assert_right(tempting)
    tempting.lock_path.unlink()
    at(tempting, REPODATA, FAULTS["404"])
    outcome = tempting.solve()
    assert (outcome.code, "had packages before" in outcome.err) == (3, True)

    (tempting.root / outcome.err.split("delete ")[1].strip()).unlink()
    assert tempting.solve().code == 0
    assert "tool 1.0 conda" in tempting.locked()


def test_a_404_for_repodata_that_does_not_last_is_a_fault(tempting):
    faults = [FAULTS["404"]]
    at(tempting, REPODATA, lambda handler: handler.command == "GET" and faults and faults.pop()(handler))
    assert_refused_then_right(tempting, "when asked again")


def test_a_channel_cannot_point_at_this_machine(tempting):
    file = tempting.served / REPODATA[1:]
    repodata = json.loads(file.read_text())
    repodata["info"]["base_url"] = file.parent.as_uri() + "/"
    at(tempting, REPODATA, answer(200, json.dumps(repodata).encode()))
    outcome = tempting.solve()
    assert (outcome.code, "a file on this machine" in outcome.err) == (3, True)


def test_a_login_page_is_not_hashed_in_place_of_a_file(tempting):
    at(tempting, UNHASHED, lambda handler: "Range" not in handler.headers and FAULTS["login"](handler))
    assert_refused_then_right(tempting, "is a web page")


def test_an_empty_project_page_is_believed(tempting):
    page = b"<html><h1>Links for dep</h1>flask-login</html>"
    at(tempting, "/simple/dep/", answer(200, page, HTML))
    assert_right(tempting)


@pytest.mark.parametrize(
    ("place", "start", "then"),
    [
        (LISTING, b"", stall),
        (LISTING, b"HTTP/1.1 200 OK\r\nServer: ", drip),
        (LISTING, b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n", drip),
        (UNHASHED, b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n", drip),
        (REPODATA, b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n", drip),
    ],
    ids=["stall", "headers", "listing", "file", "repodata"],
)
def test_a_server_that_never_finishes_times_out(tempting, monkeypatch, place, start, then):
    monkeypatch.setenv("LOCKGEN_HTTP_TIMEOUT", "1")
    at(tempting, place, lambda handler: handler.reply(200) if handler.command == "HEAD" else raw(start, then)(handler))
    outcome = tempting.solve()
    assert (outcome.code, "timed out" in outcome.err) == (3, True), outcome.err


@pytest.mark.parametrize("place", [LISTING, REPODATA])
def test_retry_after_is_honoured(tempting, monkeypatch, place):
    """The server refuses until its pause is over, and the one retry would come too early without the header."""
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "1")
    opens = []

    def busy(handler):
        opens.append(time.monotonic() + 2)
        return time.monotonic() < opens[0] and handler.reply(429, headers={"Retry-After": "2"})

    at(tempting, place, busy)
    assert_right(tempting)


def test_a_pause_of_hours_is_reported_instead_of_waited_for(tempting, monkeypatch):
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "4")
    at(tempting, LISTING, answer(429, headers={"Retry-After": "7200"}))
    outcome = tempting.solve()
    assert (outcome.code, "a pause of 7200 seconds" in outcome.err) == (3, True)
    assert [path for path, _ in tempting.server.requests].count(f"/index{LISTING}") == 1


def test_repodata_that_is_cut_short_once_is_fetched_again(tempting, monkeypatch):
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "1")
    faults = [raw(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{")]
    at(tempting, REPODATA, lambda handler: handler.command == "GET" and faults and faults.pop()(handler))
    assert_right(tempting)
    assert not faults


def test_redirects_are_followed_and_the_lock_keeps_the_listed_addresses(tempting):
    assert_right(tempting)
    expected = tempting.lock_path.read_bytes()
    tempting.lock_path.unlink()
    (tempting.root / "cache").rename(tempting.root / "old cache")
    tempting.server.intercept = lambda handler: (
        "?moved" not in handler.path and handler.reply(307, b"x" * 500_000, {"Location": f"{handler.path}?moved"})
    )
    assert_right(tempting)
    assert tempting.lock_path.read_bytes() == expected


def test_a_page_in_gzip_is_read(tempting):
    page = (tempting.served / LINKS[1:]).read_bytes()
    body = gzip.compress(page[:20]) + gzip.compress(page[20:])
    at(tempting, LINKS, answer(200, body, {**HTML, "Content-Encoding": "gzip"}))
    assert_right(tempting)


@pytest.mark.parametrize("wrong", ["offset", "total", "length", "nonsense", "bytes"])
def test_a_wrong_range_leads_to_a_download(tempting, wrong):
    tempting.server.pep_658 = False
    data = (tempting.served / f"index{WHEEL}").read_bytes()

    def partial(handler):
        first, last = map(int, handler.headers["Range"].removeprefix("bytes=").split("-"))
        body, described = data[first : last + 1], f"bytes {first}-{last}/{len(data)}"
        body, described = {
            "offset": (data[:100], f"bytes 0-99/{len(data)}"),
            "total": (body, described + "0"),
            "length": (data, described),
            "nonsense": (body, "pages 1-2"),
            "bytes": (body.replace(b"Requires-Dist", b"Requires-Dust"), described),
        }[wrong]
        return handler.reply(206, body, {"Content-Range": described})

    at(tempting, WHEEL, lambda handler: "Range" in handler.headers and partial(handler))
    assert_right(tempting)
    assert (f"/index{WHEEL}", None) in tempting.server.requests


def test_metadata_with_the_wrong_hash_is_refused(tempting):
    at(tempting, f"{WHEEL}.metadata", answer(200, core_metadata("app", "1.0").encode()))
    assert_refused_then_right(tempting, "but should have")


@pytest.mark.parametrize(
    "fault",
    [
        FAULTS["login"],
        raw(b"HTTP/1.1 200 OK\r\n\r\n" + core_metadata("app", "1.0").encode()),
        answer(200, core_metadata("app", "0.9").encode()),
        answer(200, core_metadata("app", "1.0", ["dep ("]).encode()),
    ],
    ids=["login", "cut", "another", "malformed"],
)
def test_doubtful_metadata_with_no_hash_is_read_from_the_wheel(tempting, fault):
    tempting.server.projects["index"]["app"][WHEEL.rpartition("/")[2]]["core-metadata"] = True
    at(tempting, f"{WHEEL}.metadata", fault)
    assert_right(tempting)


@pytest.mark.parametrize(
    "change",
    [
        {"filename": "app-3.0-0/../../../escape-py3-none-any.whl"},
        {"filename": "app-3.0-0\\..\\escape-py3-none-any.whl"},
        {"url": "file:///app-3.0-py3-none-any.whl"},
        {"url": "http://[/app-3.0-py3-none-any.whl"},
    ],
)
def test_an_entry_whose_name_or_address_leads_elsewhere_is_left_out(tempting, change):
    listed = tempting.server.projects["index"]["app"]
    files = [{**file, "url": f"../../files/{name}"} for name, file in listed.items()]
    files.append({**files[-1], "filename": "app-3.0-py3-none-any.whl", **change})
    at(tempting, LISTING, answer(200, json.dumps({"files": files}).encode(), JSON))
    outcome = tempting.solve()
    assert (outcome.code, "3.0" in outcome.err) == (0, False), outcome.err
    assert tempting.locked() == tempting.right
