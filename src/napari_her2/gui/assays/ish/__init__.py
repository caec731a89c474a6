"""The panel's parts for FISH and DISH."""
