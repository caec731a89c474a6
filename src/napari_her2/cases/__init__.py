"""A case on disk: one SQLite database, and a prediction store for each slide and model."""
