"""Turns other tools' files into a spec. Each reader fills in a Draft, and warns of what a spec cannot hold."""
