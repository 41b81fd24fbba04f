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
from notescore_core.exam.reading.cells import TOTAL_WORDS, as_number, refuse_errors
from notescore_core.exam.reading.columns import RUBRIC_TABLE
from notescore_core.exam.reading.layout import Layout
from notescore_core.exam.reading.limits import MAX_FEATURE_CHARACTERS, MAX_FEATURES, MAX_FEATURES_PER_CASE
from notescore_core.exam.reading.names import clean_id, id_within_case, words
from notescore_core.exam.reading.problems import Problems, RowError, listed, shown, to_paste
from notescore_core.exam.reading.rules import HOW_TO_WRITE_RULES, Rule, read_rule, settled_rules
from notescore_core.exam.reading.tables import Table, TableReader

_ITEM_NUMBER = re.compile(r"(item )?\S*[0-9]\S*|[a-z]", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d( [\d:.]+)?|\d\d?[/.]\d\d?[/.]\d{{4}}|\d\d?[-. ]+{_MONTH}|{_MONTH}-\d\d", re.I)
_LIKE_TOTAL = {*TOTAL_WORDS, "maximum", "max", "overall", "possible", "pass", "passing"}
_AROUND_TOTAL = "sub grand points point marks mark score available out of for the this station case section item items"


@dataclass(frozen=True)
class _Item:
    where: str
    number: str
    case: str
    text: str
    rule: Rule
    guidance: str | None


def load_rubric(layout: Layout, problems: Problems) -> pl.DataFrame:
    path = layout.require(RUBRIC_TABLE)
    tables = TableReader(RUBRIC_TABLE, problems, layout.columns(RUBRIC_TABLE)).read(path, layout.sheet(RUBRIC_TABLE))
    if len(tables) == 1 and "case_num" not in {*tables[0].roles, *layout.columns(RUBRIC_TABLE)}:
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
            raise InputError(
                f'{table.sheet.place}: no column for case_num. If the rubric is one case, write case_num = "". If '
                f"{shown(table.title(at))} names the case, say so {to_paste('rubric', {'case_num': table.header[at]})}"
            )


def _with_item_settled(table: Table) -> Table:
    """A column headed `Item` holds the items' numbers in some rubrics and their wording in others."""
    if "item" not in table.roles:
        return table
    cells = [cell for cell in map(str.strip, table.cells("item")) if cell and not _is_total(cell)]
    role = "feature_num" if all(map(_ITEM_NUMBER.fullmatch, cells)) else "feature_text"
    roles = dict(table.roles)
    column = roles.pop("item")
    roles.setdefault(role, column)
    if "feature_text" not in roles:
        raise InputError(
            f"{table.sheet.place}: no column for feature_text; {shown(table.header[column])} holds numbers. The headers"
            f" found are {listed(table.header)}. Say which has the wording "
            + to_paste("rubric", {"feature_text": "your header"})
        )
    return replace(table, roles=roles)


def _items(table: Table, problems: Problems) -> list[_Item]:
    table.describe(problems, dict.fromkeys(table.other_columns, "shown to raters"))
    _warn_of_unread_columns(table, problems)
    written = [cell for cell in table.cells("case_num") if cell.strip() and not _is_total(cell)]
    merged = len(written) == len(set(written))  # each case is named once, at the top of its block
    items, case, others, sections = [], "", table.other_columns, " ".join(set(table.cells("section")))
    records = table.records("feature_num", "case_num", "feature_text", *Rule._fields)
    headings: dict[str, str] = {}  # the section that each case's last heading named
    for row, (at, number, case_cell, text, points, group, cap, section, critical) in zip(
        table.rows, records, strict=True
    ):
        where, text = table.where(at), unicodedata.normalize("NFC", text.strip())
        if _is_total(text or number, f"{case} {sections}") or _is_total(case_cell):
            problems.leave_out(where, "it is a total")
            continue
        guidance = "\n".join(f"{table.title(at)}: {row[at].strip()}" for at in others if row[at].strip())
        try:
            case = clean_id(case_cell) or (case if merged else "")
            if not (number + text + points).strip() and (case_cell + section).strip():
                problems.readings[-1].left_out.append(f"{where}: it is a heading")
                headings[case] = section
                continue
            refuse_errors(text, points, group, cap, section, critical)
            rule = read_rule(points, group, cap, section.strip() or headings.get(case, ""), critical)
            item = _Item(where, clean_id(number), case, text, rule, guidance or None)
            _check_item(item, numbered="feature_num" in table.roles)
        except RowError as error:
            problems.error(where, *error.args)
            continue
        if "points" in table.roles and not points.strip():
            problems.warn(where, "the points are blank, and count as 1", "Write 0 for an item that earns nothing.")
        items.append(item)
    if "feature_num" not in table.roles:
        _refuse_sums(items, problems)
    return items


def _is_total(cell: str, names: str = "") -> bool:
    """True of `Total score (out of 9)`, but not of `Total knee replacement`. It may name its case or section."""
    rest = {word for word in words(cell) if not word.isdigit()} - set(_AROUND_TOTAL.split())
    named = rest - set(words(names))
    return bool(rest and rest <= _LIKE_TOTAL) or bool(named and named <= TOTAL_WORDS)


def _refuse_sums(items: list[_Item], problems: Problems) -> None:
    """Without numbers, only its wording tells a total from an item; so a row that adds up like one needs a word."""
    for _, group in groupby(items, lambda item: item.case):
        block = list(group)
        for at, item in enumerate(block):
            sums = list(accumulate(max(above.rule.points, 0) for above in reversed(block[:at])))
            hinted = not TOTAL_WORDS.isdisjoint(words(item.text)[:1] + words(item.text)[-1:])
            if item.rule.points > 1 and item.rule.points in (
                sums[1:] if hinted else sums[3:][-1:] * (item is block[-1])
            ):
                what = f"{shown(item.text)} may be a total: its points are those of the rows above it"
                problems.error(
                    item.where, what, "Delete the row. If it is an item, number the items in a column headed No."
                )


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


def _warn_of_unread_columns(table: Table, problems: Problems) -> None:
    for at in (at for at in table.other_columns if at not in table.several.get("guidance", ())):
        cells, title = table.column(at), shown(table.title(at))
        if "points" not in table.roles and all(as_number(cell) is not None for cell in cells):
            what = f"every item is worth 1 point; the numbers under {title} are not used"
            remedy = f"If they are the points, say so {to_paste('rubric', {'points': table.header[at]})}"
            problems.warn(table.sheet.place, what, remedy)
        elif any(character.isalpha() for cell in cells for character in cell):
            remedy = f"{HOW_TO_WRITE_RULES} If it is only for raters, say so "
            remedy += to_paste(
                "rubric", {"guidance": [table.header[at] for at in table.other_columns if table.header[at]]}
            )
            problems.warn(table.sheet.place, f"the column {title} is shown to raters, but changes no points", remedy)


def _check_repeats(items: list[_Item], problems: Problems) -> None:
    wordings: dict[str, _Item] = {}
    numbers: dict[tuple[str, str], _Item] = {}
    for item in items:
        if (first := wordings.setdefault(feature_key(item.case, item.text.casefold()), item)) is not item:
            what = f"case {shown(item.case)} already has this wording, at {first.where}"
            problems.error(item.where, what, "Reword or delete one: an item is known by its case and wording.")
        elif item.number and (first := numbers.setdefault((item.case, canonical_id(item.number)), item)) is not item:
            what = f"case {shown(item.case)} already has an item {shown(item.number)}, at {first.where}"
            problems.error(
                item.where,
                what,
                "Give each item of a case its own number. A spreadsheet turns 1.10 into 1.1 unless the column is text.",
            )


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
