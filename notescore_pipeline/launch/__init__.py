"""Starts and stops the processes that train: ranks and nodes."""
