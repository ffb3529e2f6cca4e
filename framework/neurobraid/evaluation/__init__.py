"""Splits, measures, intervals and tests. Arrays in, numbers out."""
