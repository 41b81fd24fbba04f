"""Counts, intervals, agreement and item analysis."""
