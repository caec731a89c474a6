"""A cohort of cases, run unattended."""
