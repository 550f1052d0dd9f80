"""Judging a survey of the machine, alone or against a lock. Nothing here probes."""
