"""Reads a folder of Python code without running any of it: its files, its imports and the names that it uses."""
