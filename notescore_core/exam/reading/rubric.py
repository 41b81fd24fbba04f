"""The rubric's table: a row for each feature of each case."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.exam import RUBRIC, RULES
from notescore_core.exam.identity import canonical_id, feature_key
from notescore_core.exam.reading.columns import RUBRIC_TABLE
from notescore_core.exam.reading.layout import Layout
from notescore_core.exam.reading.limits import MAX_FEATURE_CHARACTERS, MAX_FEATURES, MAX_FEATURES_PER_CASE, MAX_POINTS
from notescore_core.exam.reading.names import clean_id, id_within_case
from notescore_core.exam.reading.problems import Problems, RowError, listed, shown
from notescore_core.exam.reading.sheets import CELL_ERROR
from notescore_core.exam.reading.tables import Table, TableReader

_NUMBER = re.compile(r"-?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_ITEM_NUMBER = re.compile(r"(item )?\S*[0-9]\S*|[a-z]", re.IGNORECASE)
_TOTAL = re.compile(r"(sub-?|grand )?totals?( points| marks)?:?", re.IGNORECASE)


@dataclass(frozen=True)
class _Item:
    where: str
    number: str
    case: str
    text: str
    points: float
    rules: tuple[str | None, float | None, str | None, bool, None]


def load_rubric(layout: Layout, problems: Problems) -> pl.DataFrame:
    path = layout.require(RUBRIC_TABLE)
    tables = TableReader(RUBRIC_TABLE, problems, layout.columns(RUBRIC_TABLE)).read(path, layout.sheet(RUBRIC_TABLE))
    items = [item for table in tables for item in _items(_with_item_settled(table), problems)]
    spelling: dict[str, str] = {}
    items = [replace(item, case=spelling.setdefault(canonical_id(item.case).casefold(), item.case)) for item in items]
    _check_repeats(items, problems)
    _check_size(items, str(path), problems)
    problems.raise_errors()
    if not items:
        raise InputError(f"{path}: holds no features. Write a row for each item under the header.")
    rows = [
        (feature_key(item.case, item.text), number, item.case, item.text, item.points, *item.rules)
        for item, number in zip(items, _ids(items), strict=True)
    ]
    return pl.DataFrame(rows, schema=RUBRIC | RULES, orient="row")


def _with_item_settled(table: Table) -> Table:
    """A column headed `Item` holds the items' numbers in some rubrics and their wording in others."""
    if "item" not in table.roles:
        return table
    cells = [cell for cell in map(str.strip, table.cells("item")) if cell and not _TOTAL.fullmatch(cell)]
    role = "feature_num" if all(map(_ITEM_NUMBER.fullmatch, cells)) else "feature_text"
    roles = dict(table.roles)
    column = roles.pop("item")
    roles.setdefault(role, column)
    if "feature_text" not in roles:
        raise InputError(
            f"{table.sheet.place}: no column for feature_text; {shown(table.header[column])} holds numbers. The headers"
            f" found are {listed(table.header)}. Say which has the wording in exam.toml, in the exam's folder:\n"
            '    [rubric]\n    feature_text = "your header"'
        )
    return replace(table, roles=roles)


def _items(table: Table, problems: Problems) -> list[_Item]:
    _warn_of_unread_points(table, problems)
    written = [cell for cell in table.cells("case_num") if cell.strip()]
    merged = len(written) == len(set(written))  # each case is named once, at the top of its block
    items, case = [], ""
    records = table.records("feature_num", "case_num", "feature_text", "points", *RULES.names()[:4])
    for row, number, case_cell, text, points, group, cap, section, critical in records:
        where, text = table.where(row), unicodedata.normalize("NFC", text.strip())
        if any(_TOTAL.fullmatch(cell.strip()) for cell in (text or number, case_cell)):
            continue
        try:
            case = clean_id(case_cell) or (case if merged else "")
            if "case_num" in table.roles and case_cell.strip() and not (number + text + points).strip():
                continue  # a heading
            is_critical = critical.strip().lower() in ("yes", "true", "1", "x")
            rules = group or None, _points(cap) if cap else None, section or None, is_critical, None
            item = _Item(where, clean_id(number), case, text, _points(points), rules)
            _check_item(item, numbered="feature_num" in table.roles)
        except RowError as error:
            problems.error(where, *error.args)
            continue
        if "points" in table.roles and not points.strip():
            problems.warn(where, "the points are blank, and count as 1", "Write 0 for an item that earns nothing.")
        items.append(item)
    return items


def _check_item(item: _Item, numbered: bool) -> None:
    for what, blank in (("case", not item.case), ("wording", not item.text), ("number", numbered and not item.number)):
        if blank:
            raise RowError(f"the item's {what} is blank", "Fill it in, or delete the row if it is not an item.")
    if CELL_ERROR.fullmatch(item.text):
        raise RowError(f"the wording is the spreadsheet error {item.text}", "Type it again, with ' before a - or =.")
    if len(item.text) > MAX_FEATURE_CHARACTERS:
        raise RowError(
            f"the wording has {len(item.text):,} characters", f"Shorten it to {MAX_FEATURE_CHARACTERS:,} or fewer."
        )


def _points(cell: str) -> float:
    value = cell.strip() or "1"
    if _THOUSANDS.fullmatch(value):
        raise RowError(f"the comma in the points {shown(value)} could mean two things", "Write 1.125, or 1000.")
    if not _NUMBER.fullmatch(value) or (points := float(value.replace(",", "."))) > MAX_POINTS:
        raise RowError(
            f"the points are {shown(value)}", f"Write a number from 0 to {MAX_POINTS:,}, such as 2, 0.5 or 0,5."
        )
    return points


def _warn_of_unread_points(table: Table, problems: Problems) -> None:
    for column in () if "points" in table.roles else table.other_columns:
        if table.header[column] and all(_NUMBER.fullmatch(row[column].strip()) for row in table.rows):
            problems.warn(
                table.sheet.place,
                f"every item is worth 1 point; the numbers under {shown(table.header[column])} are not used",
                'If they are the points, write points = "that header" under [rubric] in exam.toml.',
            )


def _check_repeats(items: list[_Item], problems: Problems) -> None:
    wordings: dict[str, _Item] = {}
    numbers: dict[tuple[str, str], _Item] = {}
    for item in items:
        if (first := wordings.setdefault(feature_key(item.case, item.text.casefold()), item)) is not item:
            what = f"case {shown(item.case)} already has this wording, at {first.where}"
            problems.error(item.where, what, "Reword or delete one: a feature is known by its case and wording.")
        elif item.number and (first := numbers.setdefault((item.case, canonical_id(item.number)), item)) is not item:
            what = f"case {shown(item.case)} already has an item {shown(item.number)}, at {first.where}"
            problems.error(item.where, what, "Give each item of a case its own number.")


def _check_size(items: list[_Item], file: str, problems: Problems) -> None:
    remedy = f"The limits are {MAX_FEATURES_PER_CASE} features a case and {MAX_FEATURES:,} in all. Split the exam."
    if len(items) > MAX_FEATURES:
        problems.error(file, f"has {len(items):,} features", remedy)
    for case, count in Counter(item.case for item in items).items():
        if count > MAX_FEATURES_PER_CASE:
            problems.error(file, f"case {shown(case)} has {count:,} features", remedy)


def _ids(items: list[_Item]) -> list[str]:
    """The user's numbers where they are unique; with the case in front where they restart."""
    if all(item.number for item in items) and len({canonical_id(item.number) for item in items}) == len(items):
        return [item.number for item in items]
    seen: Counter[str] = Counter()
    ids = []
    for item in items:
        seen[item.case] += 1
        ids.append(id_within_case(item.case, item.number or f"item{seen[item.case]}"))
    return ids
