"""Checks that an environment matches its lock, and that it runs."""
