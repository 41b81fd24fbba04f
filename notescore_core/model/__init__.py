"""The encoder, its heads and their saved form."""
