"""What counts as a secret, and how one is kept out of files, messages and other people's code.

This is the only definition in lockgen. It goes by names and shapes, so it is a precaution and cannot be complete.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping

ADVICE = "give it through ~/.netrc or LOCKGEN_AUTH_<HOST>"
# A program that fetches packages for lockgen needs these, even if they hold the proxy's password.
PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "https_proxy", "http_proxy", "all_proxy")

_URL = r"(?P<scheme>[A-Za-z][A-Za-z0-9+]{0,30}://)(?P<rest>\S+)"
_SECRET_WORDS = (
    r"token|secret|passw(?:or)?d?|passphrase|credential|signature|authorization|cookie|webhook"
    r"|(?:api|access|account|private)_?key|(?<![a-z])(?:key|sig|auth|pass|pwd|pat)(?=s?(?![a-z]))"
)
# This finds a setting such as `password=...`, and not a folder in a list such as /opt/keys:/usr/bin.
_SECRET_SETTING = (
    rf"""(?i)(?P<name>(?<![\w/.*-])[\w-]{{0,60}}?(?:{_SECRET_WORDS})s?["']?\s*[=:]\s*["']?(?:(?:Bearer|Basic) )?)"""
    r"""[^\s"';,&]+"""
)
# The tokens of Hugging Face, GitHub, GitLab, PyPI, OpenAI, Slack and AWS, and JSON web tokens, start like this.
_KNOWN_TOKEN = r"(?<![\w/.-])(?:hf_|gh[pousr]_|github_pat_|glpat-|pypi-Ag|sk-|xox[abps]-|AKIA|eyJ)[\w-]{16,}"
# In a message, a long word with several digits may be any other key. C++ symbols look alike, but start with _Z.
_RANDOM_WORD = r"(?<![\w-])(?!_Z)(?=[\w-]*?(?:[A-Za-z]*\d){4})[\w-]*?[A-Za-z0-9]{16}[\w-]*"
_SWITCH_OR_COUNT = r"(?i)\d{0,6}|true|false|yes|no|on|off|none"
_HIDDEN = "***"


def is_secret_name(name: str) -> bool:
    """Return whether the name of a variable or a parameter suggests that its value is a secret."""
    # TOKENIZERS_PARALLELISM is in half of all machine-learning environments, and PWD is the shell's folder.
    return name != "PWD" and bool(re.search(_SECRET_WORDS, name.lower().replace("tokenizer", "")))


def is_secret_variable(name: str, value: str) -> bool:
    """Return whether a variable's name or its value shows that it holds a secret."""
    if is_secret_name(name):
        return not re.fullmatch(_SWITCH_OR_COUNT, value)
    return without_credentials(value) != value or bool(re.search(f"{_SECRET_SETTING}|(?-i:{_KNOWN_TOKEN})", value))


def variables_without_secrets(keep: Collection[str] = ()) -> dict[str, str]:
    """Return the user's variables for code that is not the user's own. The secrets named in `keep` stay."""
    return {name: value for name, value in os.environ.items() if name in keep or not is_secret_variable(name, value)}


def secret_values(variables: Mapping[str, str]) -> set[str]:
    """Return the secrets in these variables. The password of USER:PASSWORD counts by itself too."""
    found: set[str] = set()
    for name, value in variables.items():
        if is_secret_variable(name, value):
            found.update([value, value.partition(":")[2]], re.findall(r"://[^/\s:]*:([^/\s]+)@", value))
    # Hiding a very short value would garble ordinary words.
    return {value for value in found if len(value) >= 4}


def redacted(line: str, known_secrets: Iterable[str] = ()) -> str:
    """Return a short line of a program's output with the known secrets hidden, and whatever looks like one."""
    for secret in sorted(known_secrets, key=len, reverse=True):
        line = line.replace(secret, _HIDDEN)
    line = re.sub(_SECRET_SETTING, rf"\g<name>{_HIDDEN}", without_credentials(line))
    return re.sub(f"{_KNOWN_TOKEN}|{_RANDOM_WORD}", _HIDDEN, line)


def without_credentials(text: str) -> str:
    """Return a URL, or a text with URLs in it, without their users, passwords, conda tokens and signing queries."""
    if "@" not in text and "?" not in text and "/t/" not in text:
        return text
    return re.sub(_URL, lambda url: url["scheme"] + _remove_from_url(url["scheme"], url["rest"]), text)


def without_login(url: str) -> str:
    """Return a URL without its user and password, but with any token or signature that it needs to be fetched."""
    return re.sub(r"^([^/]*//)[^/?#]*@", r"\1", url)


def _remove_from_url(scheme: str, rest: str) -> str:
    if scheme.lower().endswith("file://"):
        return rest
    authority = rest.partition("/")[0]
    if "@" in authority:
        user = authority.rpartition("@")[0]
        # The `git@` of an SSH address is no secret, and is needed.
        login = f"{user.partition(':')[0]}@" if scheme.lower().endswith("ssh://") else ""
        rest = login + rest[len(user) + 1 :]
    elif "@" in rest and re.match(r"[^:\[]*:(?!\d+$|:)", authority):
        # The text after the colon is not a port, so it must be a password with a slash in it.
        rest = rest.partition("@")[2]
    # conda keeps its token in the path, as in HOST/t/TOKEN/CHANNEL.
    rest = re.sub(r"^([^/]+)/t/[^/]+(?=/)", r"\1", rest)
    return re.sub(r"\?(?:(?!::)[^#;\"'])*", lambda query: "" if is_secret_name(query[0]) else query[0], rest)
