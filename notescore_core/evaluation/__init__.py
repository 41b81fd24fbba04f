"""Metrics, agreement and paired comparisons."""
