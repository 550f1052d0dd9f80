"""This package opens a spec together with its lock, and answers the questions about them that need no solve."""
