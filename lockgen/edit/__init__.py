"""Writes specs: a new one, an imported one, or an edit that keeps the rest of the file as its author left it."""
