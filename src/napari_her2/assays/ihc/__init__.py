"""HER2 by immunohistochemistry: grade the patches, apply the corrections, derive the score."""
