from support.installs import buildable_sdist, contents, install, lock, python_says

SOURCE = '[pypi-dependencies]\nneighbour = "*"\nsource = "*"\n'


def test_an_sdist_is_built_once_with_only_its_locked_requirements(world, prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("BUILD_LOG", str(tmp_path / "builds"))
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / "a cache"))
    world.pypi("neighbour 1.0")
    buildable_sdist(world, "source")
    lock(world, SOURCE)
    world.pypi("backend 2.0", files={"backend.py": "raise SystemExit('not locked')"})

    install(world)

    assert python_says(prefix, "import source; print(source.SEEN)") == "[]"
    assert python_says(prefix, "import backend") == "ModuleNotFoundError: No module named 'backend'"
    assert install(world)["changed"] is False
    install(world, "--offline", "--prefix", tmp_path / "second")
    assert (tmp_path / "builds").read_text() == "source\n"


def test_a_failed_build_or_a_changed_requirement_leaves_the_prefix_alone(world, prefix):
    world.pypi("neighbour 1.0")
    buildable_sdist(world, "source", tag="fail")
    lock(world, "")
    install(world)
    before = contents(prefix)
    lock(world, SOURCE)

    world.server.intercept = lambda handler: "backend" in handler.path and handler.reply(200, b"swapped")
    swapped = world.run("install", "env.toml")
    world.server.intercept = lambda handler: False
    failed = world.run("install", "env.toml")

    assert swapped.code == 3 and "backend-1.0-py3-none-any.whl has SHA-256" in swapped.err
    assert failed.code == 1 and "source 1.0 cannot be built" in failed.err and "the backend gave up" in failed.err
    assert contents(prefix) == before
