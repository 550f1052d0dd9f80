"""A spec together with its lock: opening them, and what can be told of them with no solve."""
