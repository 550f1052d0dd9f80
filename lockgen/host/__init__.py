"""This package finds out what this machine is. It only observes; `doctor` does the judging."""
