"""Sizes far above any real exam's. Input past them is refused before work starts."""

MAX_FILE_BYTES = 1_000_000_000
MAX_BLANK_CELLS = 200_000  # of a sheet, besides 20 for each cell that is filled
MAX_PAGES = 50
MAX_NOTE_CHARACTERS = 30_000  # under the 32,767 at which a spreadsheet cuts a cell, so a cut note is never scored
MAX_FEATURE_CHARACTERS = 1_000
MAX_FEATURES_PER_CASE = 500
MAX_FEATURES = 5_000
MAX_POINTS = 1_000
