"""This package talks to servers over HTTP and git, reads remote archives, and keeps the disk cache."""
