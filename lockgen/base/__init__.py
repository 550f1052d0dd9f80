"""What every layer uses: errors, limits, settings, files, names, and TOML with lines."""
