"""From a spec to a lock, for all of its targets."""

from lockgen.resolve.entry import solve as solve
