"""Completion scripts for each shell. They hold every word, so a key press does not start Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from shlex import quote

from lockgen.cli.command_tree import Argument, Command

# For bash 3.2 too, which macOS ships: no mapfile, and compopt only where it exists.
_BASH = """\
_lockgen() {{
    local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}}
    local command=lockgen word words= options= paths=
    for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
        case "$command $word" in
            {commands}) command="$command $word" ;;
        esac
    done
    # bash splits --option=value at the equals sign.
    [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD-2]}}
    [[ $current == = ]] && current=
    case "$command $previous" in
{cases}
    esac
    [[ $current == -* ]] && words=$options
    COMPREPLY=($(compgen -W "$words" -- "$current"))
    if [[ $paths && $current != -* ]]; then
        compopt -o default 2>/dev/null
    else
        compopt +o default 2>/dev/null
    fi
    return 0
}}
complete -o default -F _lockgen lockgen"""

_FISH = """\
function __lockgen_is_at
    set -l command lockgen
    for word in (commandline -opc)[2..-1]
        contains -- "$command $word" {commands}; and set command "$command $word"
    end
    test "$command" = "$argv"
end
complete -c lockgen -e
complete -c lockgen -f"""


def _names(commands: Iterable[Command]) -> list[str]:
    return [quote(" ".join(each.words)) for each in commands]


def _bash(root: Command) -> str:
    def case(pattern: str, words: Iterable[str], paths: bool, more: str = "") -> str:
        return f"        {pattern}) words={quote(' '.join(words))}{' paths=1' if paths else ''}{more} ;;"

    cases = []
    # The deepest first, since each command's last pattern matches its subcommands too.
    for command in sorted(root.walk(), key=lambda each: -len(each.words)):
        name = " ".join(command.words)
        for option in command.options:
            if option.takes_value:
                cases.append(
                    case("|".join(quote(f"{name} {flag}") for flag in option.flags), option.choices, option.is_path)
                )
        words = [*(child.words[-1] for child in command.children), *command.choices]
        flags = " ".join(flag for option in command.options for flag in option.flags)
        cases.append(case(f"{quote(name + ' ')}*", words, command.takes_paths, f" options={quote(flags)}"))
    return _BASH.format(commands="|".join(_names(root.walk())[1:]), cases="\n".join(cases))


def _zsh(root: Command) -> str:
    def action(argument: Argument) -> str:
        return f"({' '.join(argument.choices)})" if argument.choices else "_files" if argument.is_path else " "

    def option(flag: str, argument: Argument) -> str:
        described = re.sub(r"[\\\[\]:]", r"\\\g<0>", argument.help)
        if not argument.takes_value:
            return f"{flag}[{described}]"
        return f"*{flag}{'=' if flag.startswith('--') else ''}[{described}]:value:{action(argument)}"

    lines = ["#compdef lockgen"]
    for command in root.walk():
        specs = [option(flag, each) for each in command.options for flag in each.flags]
        if command.children:
            specs += ["1:command:->command", "*::argument:->rest"]
        elif command.choices or command.takes_paths:
            specs.append(f"*:argument:{action(Argument((), '', True, tuple(command.choices), True))}")
        name = "_" + "_".join(command.words)
        lines += [f"{name}() {{", "    local context state state_descr line; typeset -A opt_args"]
        lines.append(" \\\n        ".join(["    _arguments -S", *map(quote, specs)]) + " && return")
        if command.children:
            described = " ".join(quote(f"{child.words[-1]}:{child.help}") for child in command.children)
            lines += [
                f"    local -a names=({described})",
                "    case $state in",
                "        command) _describe command names ;;",
                f'        rest) (( $+functions[{name}_$words[1]] )) && "{name}_$words[1]" ;;',
                "    esac",
            ]
        lines.append("}")
    # It works both as a file on $fpath and through eval.
    lines.append('if [[ $funcstack[1] == _lockgen ]]; then _lockgen "$@"; else compdef _lockgen lockgen; fi')
    return "\n".join(lines)


def _fish(root: Command) -> str:
    def word(text: str) -> str:
        return "'" + re.sub(r"[\\']", r"\\\g<0>", text) + "'"

    lines = [_FISH.format(commands=" ".join(_names(root.walk())[1:]))]
    for command in root.walk():
        start = f"complete -c lockgen -n '__lockgen_is_at {' '.join(command.words)}'"
        lines += (f"{start} -a {child.words[-1]} -d {word(child.help)}" for child in command.children)
        if command.choices:
            lines.append(f"{start} -a {word(' '.join(command.choices))}")
        if command.takes_paths:
            lines.append(f"{start} -F")
        for option in command.options:
            parts = [f"-l {flag[2:]}" if flag.startswith("--") else f"-s {flag[1:]}" for flag in option.flags]
            if option.takes_value:
                parts.append("-r -F" if option.is_path else "-x")
            if option.choices:
                parts.append(f"-a {word(' '.join(option.choices))}")
            lines.append(f"{start} {' '.join(parts)} -d {word(option.help)}")
    return "\n".join(lines)


SCRIPTS: dict[str, Callable[[Command], str]] = {"bash": _bash, "zsh": _zsh, "fish": _fish}
