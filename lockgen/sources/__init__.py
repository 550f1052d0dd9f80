"""What indexes, channels, repositories and folders offer."""
