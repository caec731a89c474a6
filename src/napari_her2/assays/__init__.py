"""Each assay is one object, found in one registry. What they share lies beside their packages."""
