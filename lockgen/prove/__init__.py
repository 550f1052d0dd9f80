"""Running a lock before it is written, and finding by experiment the rules that make it run."""
