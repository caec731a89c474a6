"""Slides: their pixels, read lazily, and their calibration."""
