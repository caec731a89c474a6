"""Pictures and plots, for reports and for the panel."""
