"""This package reads a spec, the TOML file in which a user asks for an environment, and the rules that apply to it."""
