"""What a project declares, read from an sdist or a folder without running its code."""
