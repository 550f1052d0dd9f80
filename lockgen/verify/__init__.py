"""Proving that an environment is what its lock says, and that it runs. Nothing here changes one."""
