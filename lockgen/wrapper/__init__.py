"""This package runs lockgen on a machine that has nothing installed, from a committed script or from a single file."""
