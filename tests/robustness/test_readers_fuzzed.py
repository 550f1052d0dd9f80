"""Mutated specs, locks and imports give a result or a LockgenError. LOCKGEN_TEST_SEEDS=2000 runs more of them."""

import contextlib
import copy
import json
import os
import random
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import tomlkit
import yaml

import lockgen
from lockgen.base.errors import LockgenError
from lockgen.base.toml import key_lines
from lockgen.cli.commands.export import FORMATS
from lockgen.host import probe
from lockgen.lock.plain_yaml import load_yaml
from lockgen.lock.read import parse_lock
from lockgen.lock.write import render_lock

SEEDS = range(int(os.environ.get("LOCKGEN_TEST_SEEDS", "20")))
ROOT = Path(__file__).parents[2]
SAMPLES = sorted((ROOT / "tests/edit/importers/samples").iterdir())
WORDS = [
    *("", " ", "*", "0", "1.10", "-1", "null", "~", "true", "a b", "..", "../x", "/", "\\", "'", '"', "#", "\n", "\t"),
    *("\0", "\x85", "\u2028", "\u00e9", "\u00b2", "\U0001f600", "[", "]", "{", "}", "(", "a[", "a[b]", ">=", "==1.*.2"),
    *("a>=1; x", "a; extra == 'b'", "a; python_version ~= 'x'", "a @ ./b", "a::b", "1!2", "1..2", "9" * 5000),
    *("http://[", "https://", "https://a:b/c", "file:", "git+", "git+https://a@", "./a.whl", "a-1-0.conda", "%00"),
    *("(" * 3000, "a; " + "(" * 3000, "a" * 300, "python", "pip", "conda", "linux-64", "0001-01-01T00:00+23:00"),
]
VALUES = [*WORDS, 0, -1, 3.1, True, False, [], {}, [[]], [""], [{}], [1], {"": ""}, {"a": {}}, {"a": ["b"]}]
DEBRIS = [*WORDS, ": ", "- ", "&a ", "*a", "!!x ", "? ", "---\n", "{{ ", "{% ", " = ", "\\ud800", "\\UFFFFFFFF", "-r "]

SPEC = """
name = "fuzzed"
python = ">=3.10"
channels = ["conda-forge", "https://example.org/channel"]
indexes = ["pypi", { name = "own", url = "https://example.org/simple", explicit = true }]
find-links = ["https://example.org/links.html"]
exclude-newer = 2026-12-01
prefer = "pypi"
exclude = ["gone"]
allow-build = ["gym"]
constraints = { protobuf = "<6" }
overrides = { jaxlib = "==0.4.34" }
env = { MODE = "fast" }
[dependencies]
h5py = { version = ">=3.10", source = "conda" }
[conda-dependencies]
hdf5 = { version = "1.14.*", build = "nompi*", channel = "conda-forge" }
[pypi-dependencies]
optax = { version = ">=0.2", extras = ["a"], marker = "sys_platform == 'linux'", index = "own" }
mine = { git = "https://example.org/mine.git", subdirectory = "src" }
file = { url = "https://example.org/file-1.0-py3-none-any.whl" }
[groups.test.dependencies]
pytest = "*"
[targets.osx-arm64]
macos = "13.0"
[targets.gpu]
platform = "linux-64"
glibc = "2.28"
cuda = "12.4"
"""


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield data, key
        yield from places(value)


def with_changed_values(data, rng, values=VALUES):
    data = copy.deepcopy(data)
    for _ in range(rng.randint(1, 2)):
        holder, key = rng.choice(list(places(data)) or [({"": ""}, "")])
        action = rng.random()
        if action < 0.1:
            del holder[key]
        elif action < 0.25 and isinstance(holder, dict):
            holder[rng.choice(WORDS)] = holder.pop(key)
        elif action < 0.5 and isinstance(holder[key], str):
            at = rng.choice([0, len(holder[key]), rng.randint(0, len(holder[key]))])
            holder[key] = holder[key][:at] + rng.choice(WORDS) + holder[key][at:]
        else:
            holder[key] = copy.deepcopy(rng.choice(values))
    return data


def with_changed_text(text, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.choice([0, *(match.start() for match in re.finditer(r"\b|$", text, re.M))])
        end = start + rng.choice([0, 0, 1, 5, 60])
        text = text[:start] + rng.choice([*DEBRIS, text[end : end + 80]]) + text[end:]
    return text


def mutated(text, suffix, rng):
    if rng.random() < 0.6 and suffix == ".toml":
        return tomlkit.dumps(with_changed_values(tomllib.loads(text), rng))
    if rng.random() < 0.6 and suffix == ".yml":
        return yaml.safe_dump(with_changed_values(load_yaml(text), rng))
    return with_changed_text(text, rng)


def each_case(seeds, check):
    """One test for all seeds, since they share a costly start. Every failing seed is reported."""
    failures = {}
    for seed in seeds:
        try:
            check(random.Random(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            frame = error.__traceback__
            while frame.tb_next:
                frame = frame.tb_next
            failures.setdefault((frame.tb_frame.f_code, frame.tb_lineno), error)
    if failures:
        raise ExceptionGroup("inputs that were mishandled", list(failures.values()))


def test_a_spec_is_read_or_refused_by_place(tmp_path):
    path = tmp_path / "env.toml"
    texts = [SPEC, SPEC, SPEC, *(file.read_text() for file in sorted((ROOT / "environments").glob("*.toml")))]
    assert lockgen.load_spec(path, text=SPEC).name == "fuzzed"

    def check(rng):
        path.write_text(mutated(rng.choice(texts), ".toml", rng))
        try:
            lockgen.load_spec(path)
        except LockgenError as error:
            assert error.exit_code == 2 and all(str(tmp_path) in problem.message for problem in error.problems)

    each_case(range(5 * len(SEEDS)), check)


def test_a_spec_means_the_same_when_another_library_writes_it(tmp_path):
    def meaning(text):
        return re.sub(r"line=\d+", "", repr(lockgen.load_spec(tmp_path / "env.toml", text=text)))

    for text in [SPEC, *(file.read_text() for file in (ROOT / "environments").glob("*.toml"))]:
        assert meaning(tomlkit.dumps(tomllib.loads(text))) == meaning(text)


def test_every_key_of_a_document_has_a_line():
    def check(rng):
        text = mutated(SPEC, ".toml", rng)
        with contextlib.suppress(ValueError, RecursionError):
            keys = tomllib.loads(text)
            assert {path[0] for path in key_lines(text)} == set(keys)

    each_case(SEEDS, check)


@pytest.fixture
def solved(world):
    world.conda("base 1.10", provides=True, constrains="python >=3")
    world.conda("tool 1.0", depends="base >=1")
    world.pypi("app 1.0", on="linux-64", requires=["base>=1", "dep[more]"], python=">=3.9")
    world.pypi("dep 1.0", extras={"more": ["leaf>=1"]})
    world.pypi("leaf 1.0", sdist="pure", build_requires=["builder"])
    world.pypi("builder 1.0")
    world.spec("[dependencies]\napp = '*'\n[groups.dev.conda-dependencies]\ntool = '*'\n[env]\nMODE = 'fast'")
    assert world.solve().code == 0
    return world


def assert_rewriting_is_stable(text, path):
    """For a lock that can be read at all: it survives writing, and then its bytes never change."""
    try:
        lock = parse_lock(text, path)[0]
    except LockgenError as error:
        assert error.exit_code == 2 and path.name in str(error)
        return
    written = render_lock(lock, path)[path]
    again = parse_lock(written, path)[0]
    assert again.targets == lock.targets or not lock.by_lockgen
    assert render_lock(again, path)[path] == written


def test_a_lock_is_read_or_refused_and_written_again_as_it_was(solved):
    path, text = solved.lock_path, solved.lock_path.read_text()
    assert render_lock(lockgen.read_lock(path), path) == {path: text}
    assert load_yaml(text) == yaml.load(text, Loader=yaml.BaseLoader)
    each_case(SEEDS, lambda rng: assert_rewriting_is_stable(mutated(text, ".yml", rng), path))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("url: http://127", "url: http://[127", "is not a valid URL"),
        ("version: 3.11.9", "version: three", 'version cannot be "three"'),
        ('"MODE":"fast"', '"MODE":"\\ud800"', "is not valid JSON"),
        ('"requires_python":">=3.9"', '"requires_python":[]', "should be a string"),
    ],
)
def test_edits_that_longer_runs_found_are_refused(solved, old, new, message):
    solved.lock_path.write_text(solved.lock_path.read_text().replace(old, new))
    outcome = solved.run("check", "env.toml")
    assert (outcome.code, message in outcome.err) == (1, True), outcome.err


def test_any_text_survives_in_a_lock(solved):
    lock = lockgen.read_lock(solved.lock_path)
    env = {f"V{at}": word for at, word in enumerate(WORDS) if "((" not in word and "\0" not in word}
    lock = replace(lock, targets=(replace(lock.targets[0], env=env),))
    lockgen.write_lock(lock, solved.lock_path)
    assert lockgen.read_lock(solved.lock_path) == lock


def test_commands_survive_a_lock_that_was_edited_by_hand(solved):
    original = solved.lock_path.read_text()
    (solved.project / "old.conda-lock.yml").write_text(original)
    unusual = {
        "rule_bounds": [{"rule": "r", "requirement": "dep>=1"}],
        "recipe": {"path": "recipes/a"},
        "requires": ["dep"],
        "stands_in_for": ["base"],
        "declared": "0",
    }

    def check(rng):
        document = load_yaml(original)
        custom = document["metadata"]["custom_metadata"]
        if rng.random() < 0.6:
            key = rng.choice([key for key in custom if custom[key].startswith("{")])
            details = json.loads(custom[key]) | dict(rng.sample(sorted(unusual.items()), rng.randint(0, 1)))
            custom[key] = json.dumps(with_changed_values(details, rng, [*VALUES, *WORDS, None, "\ud800"]))
        else:
            document = with_changed_values(document, rng, WORDS)
        text = yaml.safe_dump(document)
        solved.lock_path.write_text(text)
        assert_rewriting_is_stable(text, solved.lock_path)
        for arguments in (
            ["check", "env.toml"],
            ["why", "env.toml", rng.choice(["leaf", "base", "dep"])],
            ["diff", "old.conda-lock.yml", "env.toml", *rng.choice([[], ["--json"], ["--markdown"]])],
            ["export", solved.lock_path, "--partial", "--force", "-o", "out", "-f", rng.choice(list(FORMATS))],
        ):
            outcome = solved.run(*arguments)
            assert outcome.code in (0, 1, 2), outcome.err
            (outcome.out + outcome.err).encode()

    each_case(SEEDS, check)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_an_import_gives_a_spec_that_loads_or_is_refused(bare_world, monkeypatch, sample):
    monkeypatch.setattr(probe, "probe_host", lambda: probe.Host("linux-64", glibc="2.39"))

    def check(rng):
        (bare_world.project / sample.name).write_text(mutated(sample.read_text(), sample.suffix, rng))
        bare_world.spec_path.unlink(missing_ok=True)
        outcome = bare_world.run("import", sample.name, "-o", "env.toml", "--no-solve", "--offline")
        assert (outcome.code, bare_world.spec_path.exists()) in ((0, True), (2, False)), outcome.err
        if outcome.code == 0:
            assert lockgen.load_spec(bare_world.spec_path).targets

    each_case(range(len(SEEDS) // 4), check)
