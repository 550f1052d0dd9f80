"""Packages from git, a URL or a folder."""
