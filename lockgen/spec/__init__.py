"""The spec: what the user asks for."""
