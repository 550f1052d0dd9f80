"""Building a lock's recipes. This reads the lock, and never the solver."""
