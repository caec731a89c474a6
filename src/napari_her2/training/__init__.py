"""Training segmenters on arrays."""
