"""The rubric's table: a row for each item of each case."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.exam import RUBRIC, RULES
from notescore_core.exam.identity import canonical_id, feature_key
from notescore_core.exam.reading.cells import as_number, refuse_errors
from notescore_core.exam.reading.columns import RUBRIC_TABLE
from notescore_core.exam.reading.layout import Layout
from notescore_core.exam.reading.limits import MAX_FEATURE_CHARACTERS, MAX_FEATURES, MAX_FEATURES_PER_CASE
from notescore_core.exam.reading.names import TOTAL_WORDS, clean_id, id_within_case, is_total, words
from notescore_core.exam.reading.problems import Problems, RowError, listed, shown, to_paste
from notescore_core.exam.reading.rules import HOW_TO_WRITE_RULES, Rule, read_rule, settled_rules
from notescore_core.exam.reading.tables import Table, TableReader

_ITEM_NUMBER = re.compile(r"(item )?\S*[0-9]\S*|[a-z]", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
_DATE = re.compile(
    rf"\d{{4}}-\d\d-\d\d( [\d:.]+)?|\d\d?/\d\d?/\d\d+|\d\d?\.\d\d?\.\d{{4}}|\d\d?[-. ]+{_MONTH}|{_MONTH}-\d\d", re.I
)


@dataclass(frozen=True)
class _Item:
    where: str
    number: str
    case: str
    text: str
    rule: Rule
    guidance: str | None
    has_points: bool


def load_rubric(layout: Layout, problems: Problems) -> pl.DataFrame:
    path, chosen = layout.require(RUBRIC_TABLE, problems), layout.columns(RUBRIC_TABLE)
    tables = TableReader(RUBRIC_TABLE, problems, chosen).read(path, layout["rubric"].get("sheet"))
    if len(tables) == 1 and "case_num" not in {*tables[0].roles, *chosen}:
        _refuse_unread_cases(tables[0])
    items = [item for table in tables for item in _items(_with_item_settled(table), problems)]
    spelling: dict[str, str] = {}
    items = [replace(item, case=spelling.setdefault(canonical_id(item.case).casefold(), item.case)) for item in items]
    _check_repeats(items, problems)
    _check_size(items, str(path), problems)
    rules = settled_rules([(item.where, item.case, item.rule) for item in items], problems)
    problems.raise_errors()
    if not items:
        raise InputError(f"{path}: holds no items. Write a row for each item under the header.")
    problems.readings[-1].summary = f"Items: {len(items):,}. Cases: {listed(spelling.values())}."
    rows = [
        (feature_key(item.case, item.text), item_id, item.case, item.text, *rule, item.guidance)
        for item, item_id, rule in zip(items, _ids(items), rules, strict=True)
    ]
    return pl.DataFrame(rows, schema=RUBRIC | RULES, orient="row")


def _refuse_unread_cases(table: Table) -> None:
    """A rubric with no column for the case is one case, unless another column divides it into blocks."""
    for at in table.other_columns:
        names = [cell for cell in table.column(at) if cell.strip()]
        if table.rows and table.rows[0][at].strip() and 1 < len(set(names)) <= len(table.rows) / 2:
            raise table.could_be("rubric", "case_num", at, "the rubric is one case")


def _with_item_settled(table: Table) -> Table:
    """A column headed `Item` holds the items' numbers in some rubrics and their wording in others."""
    if "item" not in table.roles:
        return table
    cells = [cell for cell in map(str.strip, table.cells("item")) if cell and not is_total(cell)]
    role = "feature_num" if all(map(_ITEM_NUMBER.fullmatch, cells)) else "feature_text"
    column = table.roles["item"]
    roles = {role: column} | table.lacking("item").roles
    if "feature_text" not in roles:
        raise InputError(
            f"{table.sheet.place}: no column for feature_text; {shown(table.header[column])} holds numbers. The headers"
            f" found are {listed(table.header)}. Say which has the wording "
            + to_paste("rubric", {"feature_text": "your header"})
        )
    return replace(table, roles=roles)


def _items(table: Table, problems: Problems) -> list[_Item]:
    table.describe(dict.fromkeys(table.other_columns, "shown to raters"))
    _warn_of_unread_columns(table)
    written = [cell for cell in table.cells("case_num") if cell.strip() and not is_total(cell)]
    merged = len(written) == len(set(written))  # each case is named once, at the top of its block
    items, case, others, sections = [], "", table.other_columns, " ".join(set(table.cells("section")))
    records = table.records("feature_num", "case_num", "feature_text", *Rule._fields)
    headings: dict[str, str] = {}  # the section that each case's last heading named
    for row, (at, number, case_cell, text, points, group, cap, section, critical) in zip(
        table.rows, records, strict=True
    ):
        where, text = table.where(at), unicodedata.normalize("NFC", text.strip())
        if is_total(text or number, f"{case} {sections}") or is_total(case_cell):
            problems.leave_out(where, "it is a total")
            continue
        with problems.at(where):
            case = clean_id(case_cell) or (case if merged else "")
            if not (number + text + points).strip() and (case_cell + section).strip():
                problems.readings[-1].left_out.append(f"{where}: it is a heading")
                headings[case] = section
                continue
            refuse_errors(text, points, group, cap, section, critical)
            rule = read_rule(points, group, cap, section.strip() or headings.get(case, ""), critical)
            guidance = "\n".join(f"{table.title(at)}: {row[at].strip()}" for at in others if row[at].strip())
            item = _Item(where, clean_id(number), case, text, rule, guidance or None, bool(points.strip()))
            _check_item(item, numbered="feature_num" in table.roles)
            if "points" in table.roles and not item.has_points:
                problems.warn(where, "the points are blank, and count as 1", "Write 0 for an item that earns nothing.")
            items.append(item)
    if "feature_num" not in table.roles:
        for _, of_case in groupby(items, lambda item: item.case):
            _refuse_headings_and_sums(list(of_case), problems)
    return items


def _refuse_headings_and_sums(items: list[_Item], problems: Problems) -> None:
    """Without numbers, only its points tell a heading or a total from an item."""
    remedy = "Delete such rows. If they are items, number the items in a column headed No."
    if len(items) > 1 and items[1].has_points and not items[0].has_points:
        for item in (item for item in items if not item.has_points):
            problems.error(item.where, f"{shown(item.text)} may be a heading: it has no points", remedy)
    for at, item in enumerate(items):
        sums = list(accumulate(max(above.rule.points, 0) for above in reversed(items[:at])))
        is_subtotal = item.rule.points in sums[1:] and TOTAL_WORDS.intersection(words(item.text))
        if item.rule.points > 1 and (is_subtotal or (at >= 4 and item.rule.points == sums[-1])):
            what = f"{shown(item.text)} may be a total: its points are those of the rows above it"
            problems.error(item.where, what, remedy)


def _check_item(item: _Item, numbered: bool) -> None:
    for what, blank in (("case", not item.case), ("wording", not item.text), ("number", numbered and not item.number)):
        if blank:
            raise RowError(f"the item's {what} is blank", "Fill it in, or delete the row if it is not an item.")
    for what, cell in (("wording", item.text), ("number", item.number)):
        if _DATE.fullmatch(cell):
            raise RowError(
                f"the item's {what} is the date {shown(cell)}, which a spreadsheet makes of text such as 5/10",
                "Format the column as text and type it again, or add a word, as in Pain 5/10.",
            )
    if len(item.text) > MAX_FEATURE_CHARACTERS:
        raise RowError(
            f"the wording has {len(item.text):,} characters", f"Shorten it to {MAX_FEATURE_CHARACTERS:,} or fewer."
        )


def _warn_of_unread_columns(table: Table) -> None:
    headers = [table.header[at] for at in table.other_columns if table.header[at]]
    for at in (at for at in table.other_columns if at not in table.several.get("guidance", ())):
        cells, title = table.column(at), shown(table.title(at))
        if "points" not in table.roles and all(as_number(cell) is not None for cell in cells):
            remedy = f"If they are the points, say so {to_paste('rubric', {'points': table.header[at]})}"
            table.warn(f"every item is worth 1 point; the numbers under {title} are not used", remedy)
        elif any(map(str.isalpha, "".join(cells))):
            remedy = (
                f"{HOW_TO_WRITE_RULES} If it is only for raters, say so {to_paste('rubric', {'guidance': headers})}"
            )
            table.warn(f"the column {title} is shown to raters, but changes no points", remedy)


def _check_repeats(items: list[_Item], problems: Problems) -> None:
    wordings: dict[str, _Item] = {}
    numbers: dict[tuple[str, str], _Item] = {}
    for item in items:
        if (first := wordings.setdefault(feature_key(item.case, item.text.casefold()), item)) is not item:
            what = f"case {shown(item.case)} already has this wording, at {first.where}"
            problems.error(item.where, what, "Reword or delete one: an item is known by its case and wording.")
        elif item.number and (first := numbers.setdefault((item.case, canonical_id(item.number)), item)) is not item:
            what = f"case {shown(item.case)} already has an item {shown(item.number)}, at {first.where}"
            remedy = "Give each item of a case its own number. A spreadsheet turns 1.10 into 1.1 unless it is text."
            problems.error(item.where, what, remedy)


def _check_size(items: list[_Item], file: str, problems: Problems) -> None:
    remedy = f"The limits are {MAX_FEATURES_PER_CASE} items a case and {MAX_FEATURES:,} in all. Split the exam."
    if len(items) > MAX_FEATURES:
        problems.error(file, f"has {len(items):,} items", remedy)
    for case, count in Counter(item.case for item in items).items():
        if count > MAX_FEATURES_PER_CASE:
            problems.error(file, f"case {shown(case)} has {count:,} items", remedy)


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
