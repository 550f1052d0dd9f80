"""`conda lockgen`: a conda plugin that hands over to lockgen."""
