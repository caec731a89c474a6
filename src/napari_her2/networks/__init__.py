"""The network family, its loss and its model files."""
