"""The panel's parts for lymph nodes."""
