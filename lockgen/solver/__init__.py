"""From a spec to a lock, for all of its targets."""
