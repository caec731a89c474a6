"""Each assay's page of the panel, and how its result is drawn."""
