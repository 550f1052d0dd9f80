"""One module for each command, named after it, with `configure(parser)` and `run(arguments)`.

A module's docstring is its line in the help. `run` returns an exit code, or None for 0.
"""
