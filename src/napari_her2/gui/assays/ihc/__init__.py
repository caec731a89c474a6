"""The panel's parts for HER2 IHC."""
