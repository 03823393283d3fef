"""Intervals that hold under adaptive designs, on arrays of many data sets at once."""
