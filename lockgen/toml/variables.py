"""Reading a table of environment variables."""

from __future__ import annotations

import re

from lockgen.toml.document import Value

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def read_variables(table: Value) -> dict[str, str]:
    variables = {}
    for name, value in table.table().items():
        text = str(value.raw) if type(value.raw) is int else value.text(free=True)
        if not VARIABLE_NAME.fullmatch(name):
            value.report("a variable's name may hold only letters, digits and '_', and no digit first")
        elif text is not None and "\0" in text:
            value.report("a variable cannot hold a NUL character")
        elif text is not None:
            variables[name] = text
    return variables
