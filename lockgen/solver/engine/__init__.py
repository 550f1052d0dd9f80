"""One target's joint solve. It asks a provider for facts, and neither fetches nor prints."""
