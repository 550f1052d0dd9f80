"""This package holds what every layer uses: errors, limits, settings, files, processes and a TOML reader."""
