"""One module a command. Each imports its heavy parts only when called."""
