"""Signed links, keychains, redirects of git, and private sources that must not give way to public namesakes."""

import json
import os

import pytest
from support.installs import lock
from support.repository import Repository

APP = '[pypi-dependencies]\napp = "*"\n'
PROJECT = '[build-system]\nrequires = []\n[project]\nname = "{}"\nversion = "1.0"\ndependencies = {}\n'


def local_project(folder, requires=(), more=""):
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").write_text(PROJECT.format(folder.name, json.dumps(requires)) + more)
    return folder


def test_a_signed_link_stays_out_of_the_lock_and_is_taken_afresh(world, tmp_path, monkeypatch):
    world.pypi("app 1.0")
    (file,) = world.server.projects["index"]["app"].values()
    signature = ["first"]

    def answer(handler):
        if handler.path == "/index/simple/app/":
            link = f"../../files/{file['filename']}?Signature={signature[0]}#sha256={file['hashes']['sha256']}"
            return handler.reply(200, f'<a href="{link}">app</a>'.encode(), {"Content-Type": "text/html"})
        return "/files/" in handler.path and not handler.path.endswith(signature[0]) and handler.reply(403)

    world.server.intercept = answer
    lock(world, APP)
    assert "Signature" not in world.lock_path.read_text()
    signature[0] = "second"
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / "another cache"))
    assert world.run("pack", "env.toml").code == 0


def test_condas_token_stays_out_of_exports_and_packs(world):
    lock(world, "")
    world.put("t/made-up/.keep", b"")
    (world.served / "t/made-up/channel").symlink_to(world.served / "channel")
    other = world.root / "conda-lock.yml"
    other.write_text(world.lock_path.read_text().replace("/channel", "/t/made-up/channel"))
    for name in ("explicit", "environment", "cyclonedx"):
        assert world.run("export", other, "--format", name, "--output", "out").code == 0
    assert world.run("pack", other, "--output", "out/pack.zip").code == 0
    assert [file for file in (world.project / "out").iterdir() if b"made-up" in file.read_bytes()] == []


def test_the_keyring_is_given_a_user_who_has_no_password(world, monkeypatch):
    keyring = world.root / "keyring"
    keyring.write_text("""#!/bin/sh\n[ "$5" = me ] && echo '{"username": "me", "password": "pw"}'\n""")
    keyring.chmod(0o755)
    monkeypatch.setenv("PATH", f"{world.root}:{os.environ['PATH']}")
    monkeypatch.setenv("LOCKGEN_AUTH_127_0_0_1", "me:")
    world.pypi("app 1.0")
    world.server.intercept = lambda handler: handler.headers["Authorization"] != "Basic bWU6cHc=" and handler.reply(401)
    lock(world, APP)
    assert world.locked() == ["app 1.0 wheel"]


@pytest.mark.parametrize(("host", "code"), [("127.0.0.1", 0), ("localhost", 3)])
def test_git_follows_a_redirect_with_a_credential_only_on_the_same_server(world, monkeypatch, host, code):
    repository = Repository(local_project(world.root / "app"))
    repository.commit()
    repository.git("clone", "--bare", ".", str(world.served / "app.git"))
    repository.git("-C", str(world.served / "app.git"), "update-server-info")
    monkeypatch.setenv("LOCKGEN_AUTH_127_0_0_1", "me:pw")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    hosts_with_credential = set()

    def redirect(handler):
        if handler.headers["Authorization"]:
            hosts_with_credential.add(handler.headers["Host"].partition(":")[0])
        moved = world.server.url.replace("127.0.0.1", host) + handler.path.replace("/app/", "/app.git/")
        return handler.path.startswith("/app/") and handler.reply(301, headers={"Location": moved})

    world.server.intercept = redirect
    world.spec('[pypi-dependencies]\napp = { git = "@/app" }')
    assert (world.solve().code, hosts_with_credential) == (code, {"127.0.0.1"})


def test_an_upgrade_reads_a_channel_again_whatever_its_max_age(world):
    def long_lived(handler):
        file = world.served / handler.path.lstrip("/")
        is_there = file.name == "repodata.json" and file.exists()
        return is_there and handler.reply(200, file.read_bytes(), {"Cache-Control": "public, max-age=1200"})

    world.server.intercept = long_lived
    world.conda("tool 1.0")
    world.spec('[conda-dependencies]\ntool = "*"')
    assert world.solve().code == 0
    world.conda("tool 2.0")
    assert world.solve("--upgrade").code == 0 and world.locked() == ["tool 2.0 conda"]
    world.lock_path.unlink()
    assert world.solve("--offline").code == 0 and world.locked() == ["tool 2.0 conda"]


@pytest.mark.parametrize(("line", "code"), [("-f {url}/private/", 3), ("-f ./gone", 2), ("-i https://${{HOST}}/", 2)])
def test_a_folder_whose_own_source_cannot_be_read_is_not_imported(world, line, code):
    world.pypi("app 99.0")
    world.server.intercept = lambda handler: handler.path == "/private/" and handler.reply(401)
    url = world.server.url
    (world.project / "environment.yml").write_text(
        f"channels: [{url}/channel]\ndependencies:\n- pip:\n"
        f"  - -i {url}/index/simple\n  - {line.format(url=url)}\n  - app"
    )
    outcome = world.run("import", ".", "--as-of", "today")
    assert outcome.code == code and "environment.yml:5" in outcome.err and "delete" in outcome.err, outcome.err
    assert not (world.project / "environment.toml").exists()


@pytest.mark.parametrize(
    ("source", "locked"),
    [
        ('{ path = "../inner" }', "inner 1.0 path"),
        ("{ workspace = true }", "inner 1.0 path"),
        ('{ index = "lab" }', "inner 2.0 wheel"),
        ("""{ path = "../inner", marker = "sys_platform == 'darwin'" }""", "inner 9.0 wheel"),
    ],
)
def test_a_local_projects_own_sources_are_followed(world, source, locked):
    world.pypi("inner 9.0")
    world.pypi("inner 2.0", index="lab")
    (world.project / "pyproject.toml").write_text('[tool.uv.workspace]\nmembers = ["libs/*"]')
    index = f'[[tool.uv.index]]\nname = "lab"\nurl = "{world.server.url}/lab/simple"\n'
    local_project(world.project / "libs/inner")
    local_project(world.project / "libs/app", ["inner"], f"{index}[tool.uv.sources]\ninner = {source}")
    lock(world, '[pypi-dependencies]\napp = { path = "libs/app" }')
    assert world.locked() == ["app 1.0 path", locked]
    lock(world, '[dependencies]\napp = { path = "libs/app" }\ninner = { source = "pypi" }', "--upgrade")
    assert world.locked() == ["app 1.0 path", "inner 9.0 wheel"]


def test_a_git_projects_sibling_must_be_named(world):
    world.pypi("inner 9.0")
    Repository(local_project(world.root / "app", ["inner"], '[tool.uv.sources]\ninner = { path = "inner" }')).commit()
    world.spec('[pypi-dependencies]\napp = { git = "../app" }')
    outcome = world.solve()
    assert outcome.code == 2 and "takes inner from an address in its [tool.uv.sources]" in outcome.err


@pytest.mark.parametrize(
    ("indexes", "entry", "is_locked"),
    [
        ('"@/index/simple"', '"*"', False),
        ('"@/index/simple"', "{ exclude-newer = false }", True),
        ('{ url = "@/index/simple", exclude-newer = false }', '"*"', True),
    ],
)
def test_exclude_newer_refuses_an_undated_file_unless_it_is_exempt(world, indexes, entry, is_locked):
    world.server.json_api = False
    world.pypi("app 1.0")
    world.pypi("local 1.0", folder="wheels")
    settings = f'indexes = [{indexes}]\nexclude-newer = "7 days"\nfind-links = ["wheels"]\n'
    world.spec(f'{settings}[pypi-dependencies]\nlocal = "*"\napp = {entry}')
    outcome = world.solve()
    assert (outcome.code == 0) == is_locked == ("has no upload time" not in outcome.err), outcome.err


def test_a_fresh_fix_gets_past_the_cutoff_through_a_constraint(world):
    world.pypi("app 1.0", requires="tls", uploaded="2024-01-01")
    world.pypi("tls 1.0", uploaded="2024-01-01")
    world.pypi("tls 1.1", uploaded="2025-06-01")
    lock(world, f'exclude-newer = 2025-01-01\n{APP}[constraints]\ntls = {{ version = ">=1.1", exclude-newer = false }}')
    assert world.locked() == ["app 1.0 wheel", "tls 1.1 wheel"]
