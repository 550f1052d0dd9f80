"""Taking credentials out of text that is bound for a spec or a message."""

from __future__ import annotations

import re

_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+]{0,30}://)(?P<rest>\S+)")
_SECRET_WORDS = (
    r"token|secret|passw|passphrase|credential|signature|api_?key|(?<![a-z])(key|sig|auth|pass|pwd|pat)s?(?![a-z])"
)

ADVICE = "give it through ~/.netrc or LOCKGEN_AUTH_<HOST>"


def sounds_secret(name: str) -> bool:
    # TOKENIZERS_PARALLELISM is in half of all machine-learning environments.
    return bool(re.search(_SECRET_WORDS, name.lower().replace("tokenizer", "")))


def is_in(value: str) -> bool:
    """A value holds a credential in a URL, or in a setting such as `password=...`."""
    return scrubbed(value) != value or any(map(sounds_secret, re.findall(r"([\w-]+)\s*[=:]", value)))


def scrubbed(text: str) -> str:
    """Every URL without its user and password, its conda token, and a query that signs it."""
    return _URL.sub(lambda url: url["scheme"] + _scrubbed_url(url["scheme"], url["rest"]), text)


def _scrubbed_url(scheme: str, rest: str) -> str:
    if scheme.lower().endswith("file://"):
        return rest
    authority = rest.partition("/")[0]
    if "@" in authority:
        user = authority.rpartition("@")[0]
        login = f"{user.partition(':')[0]}@" if scheme.lower().endswith("ssh://") else ""
        rest = login + rest[len(user) + 1 :]
    elif "@" in rest and re.match(r"[^:\[]*:(?!\d+$|:)", authority):
        # What follows the colon is no port, so it is a password with a slash in it.
        rest = rest.partition("@")[2]
    rest = re.sub(r"^([^/]+)/t/[^/]+(?=/)", r"\1", rest)
    return re.sub(r"\?(?:(?!::)[^#;\"'])*", lambda query: "" if sounds_secret(query[0]) else query[0], rest)
