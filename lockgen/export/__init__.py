"""One target of a lock in other tools' formats. Each export says what it cannot carry."""
