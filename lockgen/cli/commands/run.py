"""Run a command in the activated environment, installing that first if needed."""

from __future__ import annotations

import argparse
import os
import signal
import sys

from lockgen.cli import installing, output

# As a shell has them.
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "lockgen run [options] SPEC_OR_LOCK -- COMMAND [ARGUMENT ...]"
    installing.add_environment_options(parser)
    # Unlike "+", this keeps a "--" among the command's own arguments.
    parser.add_argument("words", metavar="COMMAND", nargs=argparse.PARSER, help="a program and its arguments")


def run(arguments: argparse.Namespace) -> int:
    from lockgen.prefix.activation import activated_environment
    from lockgen.prefix.state import is_complete

    environment = installing.chosen_environment(arguments, as_installed=True)
    if not is_complete(environment.prefix, environment.locked):
        installing.install(environment, offline=arguments.offline)
    variables = activated_environment(environment.prefix, environment.locked.env)
    sys.stdout.flush()
    sys.stderr.flush()
    # Python ignores these, and the command would inherit that.
    former = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGPIPE, signal.SIGXFSZ)}
    words = arguments.words[1:] if arguments.words[0] == "--" and arguments.words[1:] else arguments.words
    program = words[0]
    try:
        # The command takes over this process, so signals and the exit code are its own.
        os.execvpe(program, words, variables)
    except (FileNotFoundError, ValueError):
        output.remark("error", f'there is no program "{program}" in {environment.prefix} or on PATH')
        return _NOT_FOUND
    except OSError as error:
        output.remark("error", f'"{program}" cannot be run: {error.strerror}')
        return _NOT_EXECUTABLE
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
