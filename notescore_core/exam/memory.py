"""What a home remembers of the exam's marks, so that none moves to another note or item, or lapses, unseen."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.bindings import BINDINGS, bind, id_digest, left_behind, merged
from notescore_core.exam.decisions import Decisions, by_pair, followed
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.line_ends import other_keys
from notescore_core.exam.reading.problems import listed
from notescore_core.files import read_json, replacing, write_json
from notescore_core.parquet import read_table

_TABLES = {
    "bindings": BINDINGS,
    "notes": pl.Schema({"note_key": pl.String(), "note": pl.String()}),  # all that have been in the exam
    "given-up": pl.Schema(dict.fromkeys(PAIR, pl.String())),  # lapsed decisions that the user knows of
}


@dataclass(frozen=True)
class Memory:
    home: Path
    log: Decisions
    confirm_command: str

    def checked(self, exam: Exam, remember: bool, scored: Exam | None) -> Exam:
        """The exam, with a warning if decisions have lapsed. Marks that an edit has left behind are an error."""
        self._check_log()
        earlier = self._bindings(scored)
        now, marks = bind(exam, earlier)
        self._refuse(exam, *left_behind(now, earlier, marks))
        notes, lapsed = self._lapsed(exam)
        if remember:
            self._remember(merged(now, earlier), notes)
        return replace(exam, labels=marks, warnings=(*exam.warnings, *self._lapse_warnings(exam, notes, lapsed)))

    def confirm(self, exam: Exam) -> list[str]:
        """Takes the files and the log as they are. Returns what that changed, in words."""
        earlier, lost = self._bindings(), self._log_is_lost()
        now, marks = bind(exam, earlier)
        changed = _named(exam, *left_behind(now, earlier, marks))
        notes, lapsed = self._lapsed(exam)
        self._write("given-up", pl.concat([self._read("given-up"), lapsed]))
        self._remember(merged(now, earlier), notes)
        return [
            *([f"The marks file's marks now belong to {changed} as they read today."] if changed else []),
            *([f"{lapsed.height:,} lapsed decisions are no longer reported."] if lapsed.height else []),
            *([f"The decisions that {self.log.path} has lost are given up."] if lost else []),
        ]

    def withdrawn(self, exam: Exam) -> set[str]:
        """The keys of the notes that the exam has no longer. None is sure to be gone while a file is left out."""
        if exam.left_out:
            return set()
        gone = set(self._read("notes")["note_key"]).difference(exam.notes["note_key"])
        return gone and gone.difference(key for key, *_ in other_keys(exam.notes))

    def remember_log(self) -> None:
        write_json(self._log_stamp, self.log.stamp() | {"path": None})

    def _refuse(self, exam: Exam, notes: list[str], items: list[str]) -> None:
        if not (notes or items):
            return
        causes = [
            *([f"the text of {_named(exam, notes, [])} is not the one that was marked"] if notes else []),
            *([f"the wording under {_named(exam, [], items)} is not the one that was marked"] if items else []),
        ]
        raise InputError(
            f"The file's marks would pass to another note or item: {', and '.join(causes)}.\n"
            "  If ids or numbers have changed, change them in the marks file too, or put them back.\n"
            "  If these are new notes or items, delete their old rows from the marks file.\n"
            f"  If the marks are right as they stand, as after a corrected typo, say so: {self.confirm_command}"
        )

    def _check_log(self) -> None:
        if self._log_is_lost():
            raise InputError(
                f"{self.log.path} is missing, or lacks decisions that it once held. Restore it from a backup. "
                f"To go on without them: {self.confirm_command}"
            )

    def _log_is_lost(self) -> bool:
        return self._log_stamp.exists() and not self.log.holds(read_json(self._log_stamp))

    def _lapsed(self, exam: Exam) -> tuple[pl.DataFrame, pl.DataFrame]:
        """All the notes that the exam has had, and the decided pairs among them that it has no longer."""
        decided = pl.DataFrame(list(by_pair(followed(self.log.made(), exam.notes))), _TABLES["given-up"], orient="row")
        # With nothing remembered, any decided note may have been the exam's. Later, others were scored from outside.
        known = self._read("notes") if self._file("notes").exists() else decided.select("note_key", note=pl.lit(""))
        new = exam.notes.join(known.filter(pl.col("note") != ""), on="note_key", how="anti")
        new = new.select("note_key", note=pl.Series([id_digest(pn_num) for pn_num in new["pn_num"]], dtype=pl.String))
        notes = pl.concat([new, known]).unique("note_key", keep="first").sort("note_key")
        note_gone = ~pl.col("note_key").is_in(exam.notes["note_key"].implode())
        item_gone = ~pl.col("feature_key").is_in(exam.rubric["feature_key"].implode())
        lapsed = decided.filter(item_gone | (note_gone & pl.col("note_key").is_in(notes["note_key"].implode())))
        return notes, lapsed.join(self._read("given-up"), on=PAIR, how="anti")

    def _lapse_warnings(self, exam: Exam, notes: pl.DataFrame, lapsed: pl.DataFrame) -> list[str]:
        if lapsed.is_empty():
            return []
        by_note = lapsed.join(exam.notes, on="note_key", how="anti")
        ids = set(notes.join(by_note, on="note_key", how="semi")["note"])
        edited = [pn_num for pn_num in exam.notes["pn_num"] if id_digest(pn_num) in ids]
        causes = {
            f"on notes that were edited or removed{f' (edited: {listed(edited)})' if edited else ''}": by_note.height,
            "on items that were reworded or removed": lapsed.height - by_note.height,
        }
        return [
            f"{lapsed.height:,} decisions from the review page no longer count: "
            f"{', '.join(f'{count:,} {cause}' for cause, count in causes.items() if count)}.\n"
            f"  They count again if the old text is put back. Otherwise decide these again, and end this warning "
            f"with: {self.confirm_command}"
        ]

    def _bindings(self, scored: Exam | None = None) -> pl.DataFrame:
        """Where none are remembered yet, those of the exam as the last run read it, or as it was scored."""
        remembered = self._read("bindings")
        earlier = None if self._file("bindings").exists() else self._last_run() or scored
        return bind(earlier, remembered)[0] if earlier else remembered

    def _last_run(self) -> Exam | None:
        pointer = self.home / "state" / "snapshot.json"
        if not pointer.exists():
            return None
        sources = zip(("raw_notes", "rubric", "annotations"), read_json(pointer), strict=True)
        tables = [self.home / "assets" / name / key / "table.parquet" for name, key in sources]
        if not all(table.exists() for table in tables):
            return None
        notes, rubric, labels = map(read_table, tables)
        return Exam(rubric, notes, labels.filter(source="file"))

    def _remember(self, bindings: pl.DataFrame, notes: pl.DataFrame) -> None:
        self._write("bindings", bindings)
        self._write("notes", notes)
        self.remember_log()

    def _read(self, name: str) -> pl.DataFrame:
        return read_table(self._file(name)) if self._file(name).exists() else pl.DataFrame(schema=_TABLES[name])

    def _write(self, name: str, table: pl.DataFrame) -> None:
        self._file(name).parent.mkdir(0o700, parents=True, exist_ok=True)  # there may be no private home around it
        with replacing(self._file(name)) as partial:
            table.write_parquet(partial)

    def _file(self, name: str) -> Path:
        return self.home / "marks" / f"{name}.parquet"

    @property
    def _log_stamp(self) -> Path:
        return self.home / "marks" / "log.json"


def _named(exam: Exam, notes: list[str], items: list[str]) -> str:
    ids = {
        "note": exam.notes.filter(pl.col("note_key").is_in(notes))["pn_num"],
        "item": exam.rubric.filter(pl.col("feature_key").is_in(items))["feature_num"],
    }
    return " and ".join(f"{kind}{'s' * (len(each) > 1)} {listed(each)}" for kind, each in ids.items() if len(each))
