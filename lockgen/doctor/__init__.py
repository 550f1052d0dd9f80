"""This package judges the facts about a machine, alone or against a lock. It does not probe the machine."""
