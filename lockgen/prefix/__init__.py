"""Reading, laying out and activating an environment."""
