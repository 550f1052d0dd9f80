"""Rules correct the metadata of packages. They are kept as data, so no code here knows a package by name."""
