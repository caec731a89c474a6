"""The dock: cases, runs, models and exports."""
