"""Dagster: assets, checks, resources and partitions."""
