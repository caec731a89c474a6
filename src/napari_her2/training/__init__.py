"""Training and scoring networks on arrays, and what a model's task must define for that."""
