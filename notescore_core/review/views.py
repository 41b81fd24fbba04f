"""What the page is told about a note and its items."""

import hashlib
from collections.abc import Sequence

from notescore_core.exam.exam import own_columns
from notescore_core.exam.opinions import Decision, Task, in_dispute
from notescore_core.review.contents import Contents, Row
from notescore_core.scoring.live.questions import Member


def text_view(contents: Contents, key: str) -> Row:
    sections = [(each["section"], each["start"]) for each in contents.sections[key] if each["start"] < each["end"]]
    return {"key": key, "text": contents.notes[key][0]["pn_history"], "sections": sections}


def member_view(contents: Contents, member: Member, title: str) -> Row:
    """One note of a group, with the phrase that is asked about and the next likeliest."""
    phrases = {"span": member.span, "sentence": member.sentence, "others": member.others}
    return text_view(contents, member.note_key) | phrases | {"title": title, "chance": member.chance}


def rule_view(item: Row) -> Row:
    rules = {name: item[name] for name in ("points", "group", "group_max", "section", "critical", "guidance")}
    return {"key": item["feature_key"], "text": item["wording"], **rules}


def note_view(contents: Contents, note: Row, items: list[Row]) -> Row:
    queue = contents.queue
    # No blind task shows whose note it is, or any grade that the user's columns hold.
    columns = own_columns(queue.exam.notes) if queue.shows_answers else []
    points, max_points = contents.points(note["case_num"], frozenset(item["key"] for item in items if item["found"]))
    return text_view(contents, note["note_key"]) | {
        "details": [(name, note[name]) for name in columns if note[name]],
        "points": points,
        "max_points": max_points,
        "items": items,
    }


def item_view(task: Task, item: Row, answer: Row, standing: Sequence[Decision]) -> Row:
    """`answer` is the model's, and empty in a blind task. `seen` changes whenever what a rater sees of it does."""
    found, spans, disputed = answer.get("found"), answer.get("spans"), in_dispute(standing)
    # No opinion holds while the marks file contradicts itself, and whoever settles a dispute starts from neither.
    holding = standing[0] if standing and not (disputed and (task == "settle" or not standing[0].id)) else None
    if holding:
        found, spans = holding.found, spans if holding.spans is None else holding.spans
    # A live draft shifts with every rater's decisions, and a decision says in full what it means.
    shown = task, (found, spans) if task != "live" else None, [each.id for each in standing]
    return rule_view(item) | {
        "found": found,
        "spans": spans,
        "nearest": answer.get("nearest"),
        "model": {name: answer[name] for name in ("found", "spans")} if task == "recheck" and answer else None,
        "confidence": None if holding else answer.get("confidence"),
        "reason": None if holding else answer.get("reason"),
        "decided_by": holding and holding.who,
        "disputed": disputed,
        "opinions": [
            {name: getattr(each, name) for name in ("id", "who", "found", "spans", "comment")} for each in standing
        ],
        "seen": hashlib.sha256(repr(shown).encode()).hexdigest()[:16],
    }
