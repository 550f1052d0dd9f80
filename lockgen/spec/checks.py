"""Reading `[verify]`: the spec's own proofs that an environment works."""

from __future__ import annotations

from lockgen.spec.model import Check
from lockgen.toml.document import Value


def read_checks(table: Value) -> dict[str, Check]:
    checks = {}
    for name, value in table.table().items():
        value.allow_only(("python", "command"))
        code = value["python"].text(free=True)
        words = tuple(word for item in value["command"].items() if (word := item.text(free=True)) is not None)
        if isinstance(value.raw, dict) and (code is None) == (not words):
            value.report("a check has either python or command", 'write { python = "import x" } or { command = ["x"] }')
        checks[name] = Check(name, words or ("python", "-c", code or ""), value.origin)
    return checks
