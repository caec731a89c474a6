"""Small parts that know nothing of slides or assays."""
