import pytest
from support.runnable import runnable_python


@pytest.fixture
def project(bare_world, monkeypatch):
    """A world with a Python that runs, where `release` publishes a wheel of one module."""
    world = runnable_python(bare_world)
    monkeypatch.setenv("LOCKGEN_LISTING_SECONDS", "0")
    world.rules_path = world.project / "env.rules.toml"

    def release(label, code="", day="2024-01-01", module=None, **more):
        name = module or label.split()[0].replace("-", "_")
        world.pypi(label, files={f"{name}/__init__.py": code}, uploaded=day, **more)

    def series(name, last_good, count=6):
        """Releases 1.0 and up, one a year from 2019, that have `old` up to `last_good` and then `new`."""
        for major in range(1, count + 1):
            release(f"{name} {major}.0", "old = 1" if major <= last_good else "new = 1", f"{2018 + major}-01-01")

    world.release, world.series = release, series
    world.scratch = lambda: list(world.root.glob("cache/scratch/*"))
    return world
