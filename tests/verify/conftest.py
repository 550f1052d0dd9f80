import json

import pytest
from support.runnable import runnable_python


class Report:
    """The outcome of `verify --json`, by check."""

    def __init__(self, outcome):
        self.code, self.err, self.data = outcome.code, outcome.err, json.loads(outcome.out)
        self.results = {result["check"]: result for result in self.data.get("results", ())}

    def with_status(self, status):
        return [check for check, result in self.results.items() if result["status"] == status]

    def text(self, check):
        result = self.results[check]
        return "\n".join([result["summary"], *result["details"], *result["hints"]])


@pytest.fixture
def project(bare_world):
    """A world with a Python that runs, and with shorthands for the steps up to verify."""
    world = runnable_python(bare_world)
    world.prefix = world.project / ".lockgen/envs/env"

    def lock(text):
        world.spec(text)
        assert (outcome := world.solve()).code == 0, outcome.err

    def install(text, *options):
        lock(text)
        assert (outcome := world.run("install", "env.toml", *options)).code == 0, outcome.err

    world.lock, world.install = lock, install
    world.verify = lambda *options, path="env.toml": Report(world.run("verify", path, "--json", *options))
    return world
