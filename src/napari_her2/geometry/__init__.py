"""Coordinate frames, and the way between rasters and regions.

Regions are shapely geometries in level-0 pixels, x to the right and y down. Pixel (0, 0) covers the square
from (0, 0) to (1, 1).
"""
