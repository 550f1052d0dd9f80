"""This package reads conda channels: their records, and the Python distributions inside their packages."""
