"""This conda plugin adds `conda lockgen`, and lets `conda env create` install a lock. lockgen itself does the work."""
