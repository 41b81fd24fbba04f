"""The append-only table that gives each marked note its fold."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator

import polars as pl

FOLDS = pl.Schema({"note_key": pl.String, "fold": pl.Int32})
BRIDGE = -1  # the fold of a note with near copies in two folds: it stays out of cross-validation


def extend_folds(
    table: pl.DataFrame | None, labelled_notes: pl.DataFrame, copies: pl.DataFrame, folds: int, seed: int
) -> pl.DataFrame:
    """`table`, unchanged, followed by a row for each marked note that it lacks.

    A new note joins the fold of its near copies, else its case's smallest fold. New notes that are copies of each
    other go together. A note that is no longer marked keeps its row and its copies, but has no weight in the balance.
    """
    table = pl.DataFrame(schema=FOLDS) if table is None else table
    fold_of: dict[str, int] = dict(table.select(FOLDS.names()).iter_rows())
    case_of: dict[str, str] = dict(labelled_notes.select("note_key", "case_num").iter_rows())
    in_case = Counter((case_of[key], fold) for key, fold in fold_of.items() if key in case_of)
    overall = Counter(fold for key, fold in fold_of.items() if key in case_of)

    members = pl.Series(list(case_of.keys() | fold_of.keys()), dtype=pl.String).implode()
    linked = copies.filter(pl.col("note_key").is_in(members), pl.col("copy_key").is_in(members))
    neighbours: dict[str, set[str]] = defaultdict(set)
    for key, copy in linked.select("note_key", "copy_key").iter_rows():
        neighbours[key].add(copy)
        neighbours[copy].add(key)

    def folds_near(group: list[str]) -> set[int]:
        return {fold_of.get(copy, BRIDGE) for key in group for copy in neighbours[key]} - {BRIDGE}

    def smallest_fold(case: str) -> int:
        return min(range(folds), key=lambda fold: (in_case[case, fold], overall[fold]))

    new = sorted(case_of.keys() - fold_of.keys(), key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest())
    # Groups with no choice go first, then large ones, so that single notes can even the folds out.
    for group in sorted(_groups(new, neighbours), key=lambda group: (not folds_near(group), -len(group))):
        case = case_of[group[0]]
        fold, *others = folds_near(group) or {smallest_fold(case)}
        fold = BRIDGE if others else fold
        fold_of.update(dict.fromkeys(group, fold))
        in_case[case, fold] += len(group)
        overall[fold] += len(group)
    return pl.concat([table, pl.DataFrame([(key, fold_of[key]) for key in sorted(new)], FOLDS, orient="row")])


def _groups(keys: list[str], neighbours: dict[str, set[str]]) -> Iterator[list[str]]:
    """The connected groups among `keys`, in the order of their first members."""
    waiting = set(keys)
    for first in keys:
        if first in waiting:
            waiting.remove(first)
            group = [first]
            for key in group:
                group += neighbours[key] & waiting
                waiting -= neighbours[key]
            yield group
