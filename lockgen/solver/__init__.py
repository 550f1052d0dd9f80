"""The joint solve. It asks `sources` for facts, and neither fetches nor prints by itself."""
