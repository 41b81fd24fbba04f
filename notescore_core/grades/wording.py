"""An item's wording as a student should read it."""

import polars as pl

_text = pl.col("feature_text")
# The competition's rubrics have a hyphen for every space. In any other, a hyphen is meant: "X-ray".
_hyphens_for_spaces = ~_text.str.contains(" ") & (_text.str.contains("-OR-") | ~_text.str.contains(" ").any())
_spaced = _text.str.replace_all(r"-(\D)", " $1").str.replace_all(r"(\D)-", "$1 ")  # but "2-3 months"

READABLE = pl.when(_hyphens_for_spaces).then(_spaced).otherwise(_text).str.replace_all(r"[- ]OR[- ]", " or ")
