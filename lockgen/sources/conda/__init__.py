"""Conda channels: their records, and what their packages hold."""
