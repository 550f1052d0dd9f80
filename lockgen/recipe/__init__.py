"""Finding, generating and rendering recipes. Nothing here runs a package's code."""
