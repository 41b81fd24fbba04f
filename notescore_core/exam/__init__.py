"""Reading and checking an exam's files; spans, folds and tokens."""
