"""Writing specs: a new one, or a change to one that keeps the rest as its author left it."""
