"""The program that parses code with an environment's Python, whose syntax may be newer than lockgen's own.

It must work on Python 3.8, without lockgen. It replaces the code in the file on its command line with its tree as JSON.
"""

from __future__ import annotations

import ast
import json
import sys
from pathlib import Path


def _as_json(value: object) -> object:
    if isinstance(value, ast.AST):
        return {"node": type(value).__name__, **vars(value)}
    return repr(value)


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(json.dumps(ast.parse(file.read_bytes()), default=_as_json))
