"""This package reads packages that a spec takes from git, a URL or a folder instead of an index."""
