"""Nuclei as objects, for any assay that counts them."""
