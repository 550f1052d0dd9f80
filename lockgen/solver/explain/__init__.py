"""This package puts the engine's results into words: failures, versions that are held back, and rules that mattered."""
