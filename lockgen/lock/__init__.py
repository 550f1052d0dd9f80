"""The lock: its model, its file format, and the checks that need no solver."""
