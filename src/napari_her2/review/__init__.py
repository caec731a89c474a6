"""What every assay's review is made of: a log of edits, and a queue of things to look at."""
