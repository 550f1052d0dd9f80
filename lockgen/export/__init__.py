"""This package writes one target of a lock in other tools' formats. Each export says what its format cannot hold."""
