"""Clinical rules as pure functions."""
