"""The columns of each table, and the headers that plainly mean them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from notescore_core.exam.reading.names import folded

# Each inner string is a rank of equally good headers. Two headers of the best rank present are ambiguous.
_NOTE_ID = ("pnnum", "noteid notenum notenumber noteno patientnoteid")
_CASE = ("casenum", "case caseid caseno casenumber station stationid stationno stationnumber", "casename stationname")
_STUDENT = tuple(
    f"{who}{what}"
    for what in ("id", "number", "no", "code", "", "name")  # an id before a name, which two students may share
    for who in ("student", "candidate", "examinee", "learner")
)
VAGUE_STUDENT = ("sisid sisuserid", "idnumber", "username", "email emailaddress", "fullname", "name")
_RATER = tuple(
    f"{who}{what}"
    for what in ("id", "", "name")
    for who in ("rater", "marker", "grader", "annotator", "examiner", "assessor", "reviewer", "markedby", "gradedby")
)
_ITEM_NUMBER = "featureid featureno featurenumber itemid itemno itemnum itemnumber"
_WORDING = "wording description itemtext itemdescription featuredescription criterion criteria"
_ITEM = "item feature checklistitem rubricitem"

Chosen = Mapping[str, str | Sequence[str]]  # role -> header, from exam.toml; an empty one means that there is none
Candidates = dict[str, list[int]]  # role -> the columns that could be it

SEVERAL = ("pn_history", "guidance")  # roles that may have more than one column


@dataclass(frozen=True)
class Kind:
    """A kind of table. Its columns are called roles, after the competition's headers."""

    section: str  # in exam.toml
    stems: tuple[str, ...]  # of its file, best first
    headers: Mapping[str, tuple[str, ...]]
    needs: tuple[tuple[str, ...], ...]  # one role of each group
    # Vague headers, in order. Each is taken only where the table has none of the roles after it.
    last_resort: tuple[tuple[str, str, str], ...] = ()

    def candidates(self, header: list[str], chosen: Chosen) -> Candidates:
        names = [folded(cell[:2000]) for cell in header]

        def own(name: str) -> list[int]:
            exact = [at for at, cell in enumerate(header) if cell == name]
            return exact or [at for at, cell in enumerate(names) if cell and cell == folded(name[:2000])]

        def matching(rank: str) -> list[int]:
            return [at for at, name in enumerate(names) if name in rank.split() and at not in taken]

        given = {role: [*map(own, [name] if isinstance(name, str) else name)] for role, name in chosen.items() if name}
        found = {role: [at for each in columns for at in each] for role, columns in given.items() if all(columns)}
        taken = {at for columns in found.values() for at in columns}
        for role, ranks in self.headers.items():
            if role not in chosen:
                found[role] = next(filter(None, map(matching, ranks)), [])
            elif chosen[role] and role not in found:  # a later file may use the standard header
                found[role] = matching(folded(role))
        for rank, role, others in self.last_resort:
            if role not in chosen and not any(map(found.get, (role, *others.split()))):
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
        "group_max": ("groupmax groupmaximum groupcap",),
        "section": ("section",),
        "critical": ("critical criticalitem",),
        "guidance": ("guidance",),
        "item": (_ITEM,),  # a number or a wording: the cells tell
    },
    needs=(("feature_text", "item"),),
)
NOTES_TABLE = Kind(
    "notes",
    ("patient_notes", "notes"),
    {
        "pn_num": _NOTE_ID,
        "student": _STUDENT,
        "case_num": _CASE,
        "pn_history": ("pnhistory", "note notes notetext patientnote studentnote text response answer"),
        "section": ("section notesection", "part"),
        "attempt_num": ("attempt attemptnum attemptno attemptnumber",),
    },
    needs=(("pn_num", "student"), ("case_num",), ("pn_history",)),
    last_resort=(
        ("id", "pn_num", "student"),
        ("name", "student", "pn_num"),
        *((rank, "student", "") for rank in VAGUE_STUDENT),
    ),
)
_PAIR = {
    "id": ("id",),
    "pn_num": _NOTE_ID,
    "student": _STUDENT,
    "case_num": _CASE,
    "feature_num": ("featurenum", _ITEM_NUMBER, _ITEM, "featuretext", _WORDING),
}
_PAIR_NEEDS = (("pn_num", "student", "id"), ("feature_num", "id"))
LABELS_TABLE = Kind(
    "labels",
    ("train", "labels", "marks"),
    {
        **_PAIR,
        "location": ("location", "locations offsets"),
        "annotation": ("annotation", "annotations evidence quote quotes phrase phrases"),
        "found": ("found", "present"),
        "points": (),
        "start": ("start begin from startoffset startchar startindex charstart spanstart",),
        "end": ("end stop to endoffset endchar endindex charend spanend",),
        "rater": _RATER,
    },
    needs=(*_PAIR_NEEDS, ("found", "annotation", "location", "points", "start")),
    last_resort=(
        *((rank, "student", "pn_num id") for rank in ("name", *VAGUE_STUDENT)),
        ("mark score pointsawarded pointsearned marksawarded", "points", "found"),
        ("marks points", "points", "found annotation location"),
    ),
)
TEST_TABLE = Kind("", ("test",), _PAIR, _PAIR_NEEDS)
PREDICTIONS_TABLE = Kind("", (), {**_PAIR, "location": ("location",)}, (*_PAIR_NEEDS, ("location",)))
