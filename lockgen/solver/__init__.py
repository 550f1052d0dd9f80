"""This package turns a spec into a lock for all of its targets."""
