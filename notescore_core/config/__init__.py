"""A run's settings, and the hardware that it finds."""
