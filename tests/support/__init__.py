"""Tiny real channels, indexes and servers for the tests."""
