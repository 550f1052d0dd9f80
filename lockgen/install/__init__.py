"""From a lock to an environment. Nothing here solves, or reads an index."""
