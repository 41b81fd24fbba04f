"""The stages from an exam's files to a release, and the store that keeps their outputs."""
