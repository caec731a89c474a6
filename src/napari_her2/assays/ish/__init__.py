"""HER2 and CEN17 in FISH and DISH: count the signals, apply the corrections, derive the group."""
