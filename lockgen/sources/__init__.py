"""This package finds out what indexes, channels, git repositories and folders offer."""
