"""What indexes and channels offer. All of the solver's I/O is here."""
