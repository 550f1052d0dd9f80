"""This package holds the lock's data model, its file format, and the checks on a lock that need no solver."""
