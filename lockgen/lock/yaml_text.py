"""A document as block-style YAML, with the same bytes on every host.

PyYAML's emitter would take a quarter of a warm solve, and libyaml's, which only some hosts have, wraps and quotes
differently. So the text that locks are made of is laid out here, exactly as PyYAML does it, and PyYAML writes any
document that holds something else.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache

# A YAML 1.2 reader takes a hash such as 123e45 for a number, though PyYAML does not.
_NUMBER = re.compile(r"\d+(\.\d*)?[eE]\d+|0o\d+|\d+")
_NOT_PLAIN = re.compile(r"""^(?:$|[ #,\[\]{}&*!|>'"%@`]|[-?:](?: |$)|---|\.\.\.)|[ :]$|: | #""")
# PyYAML writes a longer key on a line of its own.
_LONGEST_KEY = 120


class _Unusual(Exception):
    pass


def yaml_text(document: Mapping[str, object]) -> str:
    try:
        return "\n".join(_lines(document, "", "")) + "\n"
    except _Unusual:
        return by_pyyaml(document)


def by_pyyaml(document: Mapping[str, object]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    def represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="'" if _NUMBER.fullmatch(text) else None)

    Dumper.add_representer(str, represent_text)
    return yaml.dump(document, Dumper=Dumper, sort_keys=False, width=1 << 30)


def _lines(mapping: Mapping[str, object], lead: str, indent: str) -> Iterator[str]:
    """`lead` begins the first line, and `indent` the others."""
    for key, value in mapping.items():
        if not 0 < len(key) <= _LONGEST_KEY:
            raise _Unusual
        head, lead = f"{lead}{_text(key)}:", indent
        if isinstance(value, dict) and value:
            yield head
            yield from _lines(value, indent + "  ", indent + "  ")
        elif isinstance(value, list) and value:
            yield head
            for item in value:
                if isinstance(item, dict) and item:
                    yield from _lines(item, indent + "- ", indent + "  ")
                else:
                    yield f"{indent}- {_scalar(item)}"
        else:
            yield f"{head} {_scalar(value)}"


def _scalar(value: object) -> str:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, int) or value in ({}, []):
        return str(value).lower()
    raise _Unusual


@cache
def _text(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise _Unusual
    if _NOT_PLAIN.search(text) or _NUMBER.fullmatch(text) or _reads_as_another_type(text):
        return "'" + text.replace("'", "''") + "'"
    return text


def _reads_as_another_type(text: str) -> bool:
    from yaml.resolver import Resolver

    return any(pattern.match(text) for _, pattern in Resolver.yaml_implicit_resolvers.get(text[0], ()))
