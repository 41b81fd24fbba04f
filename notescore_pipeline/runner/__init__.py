"""What `run`, `ui` and the scheduled refresh do: the driver, its workers and the servers."""
