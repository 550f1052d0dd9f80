"""Each module in this package is one command, and has the command's name.

A module's docstring is its line in the help. `configure(parser)` adds its arguments. `run(arguments)` carries it out,
and returns an exit code, or None for 0.
"""
