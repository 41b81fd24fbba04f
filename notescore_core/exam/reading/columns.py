"""The columns of each table, and the headers that plainly mean them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from notescore_core.exam.reading.names import folded

# Each inner string is a rank of equally good headers. Two headers of the best rank present are ambiguous.
_NOTE_ID = ("pnnum", "noteid notenum notenumber noteno patientnoteid")
_CASE = ("casenum", "case caseid caseno casenumber station stationid stationno stationnumber", "casename stationname")
_STUDENT = tuple(
    f"{who}{what}"
    for what in ("id", "number", "no", "code", "", "name")  # an id before a name, which two students may share
    for who in ("student", "candidate", "examinee", "learner")
)
_ITEM_NUMBER = "featureid featureno featurenumber itemid itemno itemnum itemnumber"
_WORDING = "wording description itemtext itemdescription featuredescription criterion criteria"
_ITEM = "item feature checklistitem rubricitem"


@dataclass(frozen=True)
class Kind:
    """A kind of table. Its columns are called roles, after the competition's headers."""

    section: str  # in exam.toml
    stems: tuple[str, ...]  # of its file, best first
    headers: Mapping[str, tuple[str, ...]]
    needs: tuple[tuple[str, ...], ...]  # one role of each group
    last_resort: Mapping[str, str] = field(default_factory=dict)  # vague headers, taken only to meet a need

    def candidates(self, header: list[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
        """The columns that could be each role. `chosen` holds the user's own headers; an empty one means none."""
        names = [folded(cell) for cell in header]
        taken = {folded(name) for name in chosen.values()} | {""}

        def matching(rank: str) -> list[int]:
            return [at for at, name in enumerate(names) if name not in taken and name in rank.split()]

        found = {}
        for role, ranks in self.headers.items():
            if role not in chosen:
                found[role] = next(filter(None, map(matching, ranks)), [])
            elif chosen[role]:
                own = [at for at, name in enumerate(names) if name == folded(chosen[role])]
                found[role] = own or matching(folded(role))
        for role, rank in self.last_resort.items():
            group = next(group for group in self.needs if role in group)
            if role not in chosen and not any(map(found.get, group)):
                found[role] = matching(rank)
        return {role: columns for role, columns in found.items() if columns}


RUBRIC_TABLE = Kind(
    "rubric",
    ("features", "rubric"),
    {
        "feature_num": ("featurenum", _ITEM_NUMBER, "no num number id"),
        "case_num": _CASE,
        "feature_text": ("featuretext", _WORDING),
        "points": ("points", "point pts marks mark weight maxpoints maxmarks maxscore pointspossible", "score"),
        "group": ("group",),
        "group_max": ("groupmax",),
        "section": ("section",),
        "critical": ("critical",),
        "item": (_ITEM,),  # a number or a wording: the cells tell
    },
    needs=(("case_num",), ("feature_text", "item")),
)
NOTES_TABLE = Kind(
    "notes",
    ("patient_notes", "notes"),
    {
        "pn_num": _NOTE_ID,
        "student": _STUDENT,
        "case_num": _CASE,
        "pn_history": ("pnhistory", "note notes notetext patientnote studentnote text response answer"),
    },
    needs=(("pn_num", "student"), ("case_num",), ("pn_history",)),
    last_resort={"pn_num": "id", "student": "name"},
)
_PAIR = {
    "id": ("id",),
    "pn_num": _NOTE_ID,
    "student": _STUDENT,
    "case_num": _CASE,
    "feature_num": ("featurenum", _ITEM_NUMBER, _ITEM, "featuretext"),
}
_PAIR_NEEDS = (("pn_num", "student", "id"), ("feature_num", "id"))
LABELS_TABLE = Kind(
    "labels",
    ("train", "labels"),
    {
        **_PAIR,
        "location": ("location", "locations offsets"),
        "annotation": ("annotation", "annotations evidence quote quotes phrase phrases"),
        "found": ("found", "present"),
    },
    needs=(*_PAIR_NEEDS, ("found", "annotation", "location")),
    last_resort={"student": "name", "found": "mark marks score points"},
)
TEST_TABLE = Kind("", ("test",), _PAIR, _PAIR_NEEDS)
PREDICTIONS_TABLE = Kind("", (), {**_PAIR, "location": ("location",)}, (*_PAIR_NEEDS, ("location",)))
