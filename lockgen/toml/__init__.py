"""Reading TOML so that every error carries its file, line and key."""
