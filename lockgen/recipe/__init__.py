"""This package finds, generates and renders recipes. Nothing in it runs a package's code."""
