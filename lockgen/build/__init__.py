"""This package builds the recipes in a lock. It reads the lock, and never uses the solver."""
