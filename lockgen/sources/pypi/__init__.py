"""This package reads Python package indexes: their listings, and the metadata of wheels and sdists."""
