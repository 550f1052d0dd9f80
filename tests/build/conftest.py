import json
import textwrap

import pytest
from support.packages import core_metadata, tar_of
from support.runnable import SITE_PACKAGES, runnable_python

RECIPE = """\
package:
  name: {name}
  version: ${{{{ version }}}}
source: {source}
build:
  skip: {skip}
  script: |
    site="$PREFIX/{site}"
    mkdir -p "$site/{name}-$PKG_VERSION.dist-info"
    cp PKG-INFO "$site/{name}-$PKG_VERSION.dist-info/METADATA"
    echo '{name}.py,,' > "$site/{name}-$PKG_VERSION.dist-info/RECORD"
    cp {name}.py "$site"
{script}
requirements:
  host: {host}
  run: [python]
tests: {tests}
extra:
  lockgen: {extra}
"""


class Project:
    """Packages that only a recipe of the project's can build, with scripts that need no compiler."""

    def __init__(self, world):
        self.world = world

    def release(self, name, version="1.0", requires=(), code="answer = 42\n"):
        files = {
            "PKG-INFO": core_metadata(name, version, requires, spec_version="2.2"),
            "setup.py": "setup(ext_modules=[Extension('fast', ['fast.c'])])\n",
            f"{name}.py": code,
        }
        data = tar_of({f"{name}-{version}/{path}": text for path, text in files.items()}, "w:gz")
        self.world.publish(name, f"{name}-{version}.tar.gz", data)
        return files, data

    def recipe(self, name, script="", *, host=(), tests=None, source=None, skip=(), extra=None):
        path = self.world.project / "recipes" / name / "recipe.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        text = RECIPE.format(
            name=name,
            site=SITE_PACKAGES,
            script=textwrap.indent(script, "    "),
            source=json.dumps(source or {"url": "${{ sdist_url }}", "sha256": "${{ sdist_sha256 }}"}),
            skip=json.dumps(list(skip)),
            host=json.dumps(["python", *host]),
            tests=json.dumps(tests or [{"python": {"imports": [name]}}]),
            extra=json.dumps(extra or {}),
        )
        path.write_text(text)
        return path

    def lock(self, spec="[dependencies]\nlib = '*'", *arguments):
        self.world.spec(spec)
        solved = self.world.solve(*arguments)
        assert solved.code == 0, solved.err

    def succeed(self, *arguments):
        outcome = self.world.run(*arguments)
        assert outcome.code == 0, outcome.err
        return outcome

    def builds(self):
        return sorted((self.world.root / "cache").glob("builds-v1/*"))


@pytest.fixture
def world(bare_world):
    """Its Python runs, and its project's path has a space."""
    spaced = bare_world.project.rename(bare_world.root / "my project")
    bare_world.project, bare_world.spec_path = spaced, spaced / "env.toml"
    bare_world.lock_path = spaced / "env.conda-lock.yml"
    return runnable_python(bare_world)


@pytest.fixture
def project(world):
    project = Project(world)
    project.release("lib")
    return project
