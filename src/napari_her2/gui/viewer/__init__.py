"""The canvas: open slides, their overlays, drawing and navigation."""
