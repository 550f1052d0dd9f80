"""This package turns a lock into an environment. Nothing here solves."""
