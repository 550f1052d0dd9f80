"""The lock's own YAML writer must give PyYAML's bytes. LOCKGEN_TEST_SEEDS lengthens the comparison."""

import os
import random
import string
from pathlib import Path

import pytest
import yaml

from lockgen.lock import plain_yaml as writer

PIECES = [
    *string.punctuation,
    *(" ", " ", "a", "Z", "0", "1", "17", "e5", "0x", "0o", "1.10", "---", "...", "<<", ": ", " #", "- "),
    *("null", "No", "on", "true", ".inf", ".NaN", "2026-12-01", "1_000", "12:30", "https://x/y", "k" * 60),
]


def text(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(4)))


def value(chance, depth):
    kind = chance.randrange(4 if depth else 2)
    if kind == 2:
        return {text(chance) or "key": value(chance, depth - 1) for _ in range(chance.randrange(3))}
    if kind == 3:
        return [{"name": text(chance), "more": value(chance, depth - 1)}, text(chance), {}][: chance.randrange(4)]
    return text(chance) if kind else chance.choice([text(chance), 1, True, False])


def test_random_documents_come_out_as_pyyaml_writes_them():
    for seed in range(100 * int(os.environ.get("LOCKGEN_TEST_SEEDS", "30"))):
        chance = random.Random(seed)
        document = {text(chance) or "key": value(chance, 3), "last": text(chance)}
        assert writer.yaml_text(document) == writer.by_pyyaml(document), seed


@pytest.mark.parametrize("odd", ["é", "a\nb", "\t", "\x7f", "k" * 200, "", ["nested", ["list"]], None], ids=repr)
def test_unusual_text_is_left_to_pyyaml(odd):
    document = {odd if isinstance(odd, str) else "key": odd}
    assert yaml.safe_load(writer.yaml_text(document)) == document
    assert writer.yaml_text(document) == writer.by_pyyaml(document)


def test_a_real_lock_does_not_need_pyyaml(monkeypatch):
    stored = (Path(__file__).parents[1] / "stored/env.conda-lock.yml").read_text()
    monkeypatch.delattr(writer, "by_pyyaml")
    assert stored.endswith("\n" + writer.yaml_text(yaml.safe_load(stored)))
