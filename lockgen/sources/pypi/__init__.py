"""Package indexes: their listings, and the metadata of wheels and sdists."""
