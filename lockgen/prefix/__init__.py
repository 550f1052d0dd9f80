"""This package reads, fills and activates an environment's folder, which conda calls a prefix."""
