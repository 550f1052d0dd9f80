"""Rules: corrections to package metadata, kept as data. No code here knows a package by name."""
