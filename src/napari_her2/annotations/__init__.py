"""Outlines and masks in other programs' formats, in and out."""
