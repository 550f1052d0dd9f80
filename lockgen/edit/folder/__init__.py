"""Imports a whole folder, such as a cloned research repository, whose files say little about what it needs."""
