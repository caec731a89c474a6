"""Training and evaluating a model on a user's corrections, folders and annotated slides."""
