"""The maintainers' commands, which write the tables that lockgen ships. They are not part of its wheel."""
