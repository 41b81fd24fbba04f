"""What the page is told about a note and its items."""

import hashlib
from collections.abc import Sequence

from notescore_core.exam.exam import own_columns
from notescore_core.exam.opinions import Decision, Task, in_dispute
from notescore_core.review.contents import Contents, Row


def note_view(contents: Contents, note: Row, items: list[Row]) -> Row:
    key, queue = note["note_key"], contents.queue
    # Only a review shows whose note it is, and any grade that the user's columns hold.
    columns = own_columns(queue.exam.notes) if queue.task == "review" else []
    points, max_points = contents.points(note["case_num"], frozenset(item["key"] for item in items if item["found"]))
    return {
        "key": key,
        "text": note["pn_history"],
        "sections": [
            (each["section"], each["start"]) for each in contents.sections[key] if each["start"] < each["end"]
        ],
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
    return {
        "key": item["feature_key"],
        "text": item["wording"],
        **{name: item[name] for name in ("points", "group", "group_max", "section", "critical", "guidance")},
        "found": found,
        "spans": spans,
        "confidence": None if holding else answer.get("confidence"),
        "reason": None if holding else answer.get("reason"),
        "decided_by": holding and holding.who,
        "disputed": disputed,
        "opinions": [
            {name: getattr(each, name) for name in ("id", "who", "found", "spans", "comment")} for each in standing
        ],
        "seen": hashlib.sha256(repr((task, found, spans, [each.id for each in standing])).encode()).hexdigest()[:16],
    }
