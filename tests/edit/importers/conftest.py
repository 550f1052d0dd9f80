import tomllib
from dataclasses import dataclass

import pytest

from lockgen.host import probe


@dataclass
class Imported:
    code: int
    err: str
    text: str

    @property
    def spec(self):
        assert self.code == 0, self.err
        return tomllib.loads(self.text)


@pytest.fixture
def imported(bare_world, monkeypatch):
    """Write these files, with `@@` for the server, and import the first. It is solved only on request."""
    # The same targets and floors on every developer's machine.
    monkeypatch.setattr(probe, "probe_host", lambda: probe.Host("linux-64", glibc="2.39"))

    def run(files, *arguments, solve=False):
        for name, text in files.items():
            path = bare_world.project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.replace("@@", bare_world.server.url).encode())
        options = ["-o", "env.toml", *([] if solve else ["--no-solve"])]
        outcome = bare_world.run("import", next(iter(files)), *arguments, *options)
        path = bare_world.spec_path
        return Imported(outcome.code, outcome.out + outcome.err, path.read_text() if path.exists() else "")

    return run
