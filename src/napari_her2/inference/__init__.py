"""Loaded models and the tiled engine. They work on arrays and know no file format."""
