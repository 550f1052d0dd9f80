"""Removes credentials from text before it is written into a spec or a message."""

from __future__ import annotations

import re

_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+]{0,30}://)(?P<rest>\S+)")
_SECRET_WORDS = (
    r"token|secret|passw|passphrase|credential|signature|api_?key|(?<![a-z])(key|sig|auth|pass|pwd|pat)s?(?![a-z])"
)

ADVICE = "give it through ~/.netrc or LOCKGEN_AUTH_<HOST>"


def is_secret_name(name: str) -> bool:
    """Tell whether the name of a variable or a parameter suggests that its value is a secret."""
    # TOKENIZERS_PARALLELISM is in half of all machine-learning environments.
    return bool(re.search(_SECRET_WORDS, name.lower().replace("tokenizer", "")))


def has_credential(value: str) -> bool:
    """Tell whether a value has a credential, in a URL or in a setting such as `password=...`."""
    setting_names = re.findall(r"([\w-]+)\s*[=:]", value)
    return scrubbed(value) != value or any(map(is_secret_name, setting_names))


def scrubbed(text: str) -> str:
    """Return the text with each URL's user, password, conda token and signing query removed."""
    return _URL.sub(lambda url: url["scheme"] + _remove_from_url(url["scheme"], url["rest"]), text)


def _remove_from_url(scheme: str, rest: str) -> str:
    if scheme.lower().endswith("file://"):
        return rest
    authority = rest.partition("/")[0]
    if "@" in authority:
        user = authority.rpartition("@")[0]
        login = f"{user.partition(':')[0]}@" if scheme.lower().endswith("ssh://") else ""
        rest = login + rest[len(user) + 1 :]
    elif "@" in rest and re.match(r"[^:\[]*:(?!\d+$|:)", authority):
        # The text after the colon is not a port, so it must be a password with a slash in it.
        rest = rest.partition("@")[2]
    # conda keeps its token in the path, as in HOST/t/TOKEN/CHANNEL.
    rest = re.sub(r"^([^/]+)/t/[^/]+(?=/)", r"\1", rest)
    return re.sub(r"\?(?:(?!::)[^#;\"'])*", lambda query: "" if is_secret_name(query[0]) else query[0], rest)
