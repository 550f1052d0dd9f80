"""HTTP and the disk cache."""
