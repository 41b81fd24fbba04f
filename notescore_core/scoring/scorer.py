"""A released model, from the text of notes to marked rubric items."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import polars as pl

from notescore_core.config.gpus import gpu_count
from notescore_core.errors import InputError
from notescore_core.exam.coverage import MIN_EXAMPLES
from notescore_core.exam.exam import PAIR, RUBRIC, RULES, rubric_features, rubric_for_model, with_rules
from notescore_core.exam.identity import Feature
from notescore_core.exam.reader import notes_from_frame
from notescore_core.files import read_versioned, write_json
from notescore_core.model.card import ModelCard
from notescore_core.model.token_table import tokenize_notes
from notescore_core.model.tokens import NoteTokenizer, TokenizedNote
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.checks import judged
from notescore_core.scoring.decoding import FLOOR
from notescore_core.scoring.items import to_items
from notescore_core.scoring.note_flags import NoteFlags, flagged
from notescore_core.scoring.predictor import Predictor, Progress, RuntimeName, load_runtime
from notescore_core.statements.expectation import Expectation

SCORER_FILE = "scorer.json"
FORMAT = 2  # 1 has no `traits`
CHUNK = 2048  # notes in memory as tokens at a time
WORTH_A_GPU = 256  # passes through the encoder; fewer are done on the CPU before PyTorch has started


class Scorer:
    """Load one with `Scorer.load`. Several threads may share it."""

    def __init__(
        self,
        folder: Path,
        rubric: pl.DataFrame,
        calibration: Calibration,
        examples: dict[str, int],
        runtime: RuntimeName = "auto",
        traits: dict[str, dict[str, float]] | None = None,
    ) -> None:
        self.folder = folder
        self.rubric = with_rules(rubric)
        self.calibration = calibration
        self.examples = examples  # by item key, how many training marks located it
        self.traits = traits or {}  # by item key, what its marked examples said; without them the wording decides
        self.card = ModelCard.load(folder)
        self._tokenizer = NoteTokenizer.load(folder)
        self._runtime = runtime
        self._predictors: dict[str, Predictor] = {}
        self._expected: dict[str, Expectation] = {}
        self._busy = threading.Lock()  # one job already uses every core, or the whole GPU

    @classmethod
    def load(cls, folder: str | Path, runtime: RuntimeName = "auto") -> Self:
        """`auto` sends large jobs to a free GPU. `cpu` never does, and so runs every job the same way."""
        path = Path(folder) / SCORER_FILE
        if not path.is_file():
            raise InputError(
                f"{folder} is not a released model: it has no {SCORER_FILE}. `notescore export` writes one."
            )
        stored = read_versioned(path, FORMAT)
        rubric = pl.DataFrame(stored["rubric"], schema=RUBRIC | RULES)
        calibration = Calibration(**stored["calibration"])
        return cls(Path(folder), rubric, calibration, stored["examples"], runtime, stored.get("traits"))

    def save(self) -> None:
        """Write beside the weights what turns them into a scorer."""
        stored = {"rubric": rubric_for_model(self.rubric).to_dicts(), "calibration": asdict(self.calibration)}
        learned = {"examples": self.examples, "traits": self.traits}
        write_json(self.folder / SCORER_FILE, {"format": FORMAT, **stored, **learned})

    def score(self, notes: Any, rubric: pl.DataFrame | None = None, progress: Progress | None = None) -> Any:
        """A row for each note and item of its case, as a polars or pandas frame: whichever `notes` is.

        `notes` has `case_num`, `pn_history` and optionally `pn_num`. A `rubric` from `read_rubric` may have other
        numbers and points than the one that the model was trained on.
        """
        rubric = self.rubric if rubric is None else with_rules(rubric)
        checked = notes_from_frame(notes if isinstance(notes, pl.DataFrame) else _from_pandas(notes), rubric)
        items = to_items(self.predict(checked, rubric, progress), checked, rubric)
        return items if isinstance(notes, pl.DataFrame) else items.to_pandas()

    def predict(
        self, notes: pl.DataFrame, rubric: pl.DataFrame | None = None, progress: Progress | None = None
    ) -> pl.DataFrame:
        """The same rows for notes that the reader has checked: the pair's keys, `found`, `spans`, `confidence`,
        `reason` and `needs_review`."""
        rubric = self.rubric if rubric is None else with_rules(rubric)
        self._require_known(notes, rubric)
        features, floor = rubric_features(rubric), min(FLOOR, self.calibration.threshold)
        chunks = list(notes.iter_slices(CHUNK)) or [notes]
        with self._busy, ThreadPoolExecutor(1) as helper, closing(self._predictor(notes, rubric)) as predictor:
            # The helper tokenizes the next chunk and decides the last one while the model reads this one.
            coming, answers = helper.submit(self._tokenize, chunks[0]), []
            for chunk, following in zip(chunks, [*chunks[1:], notes.clear()], strict=True):
                tokenized, coming = coming.result(), helper.submit(self._tokenize, following)
                scores = predictor.scores(tokenized, features, floor, progress)
                answers.append(helper.submit(self._answers, chunk, rubric, scores))
        return pl.concat(part.result() for part in answers)

    def expectation(self, feature: Feature) -> Expectation:
        shares = self.traits.get(feature.key, {})
        return Expectation.of(feature, shares, self.examples[feature.key] if shares else 0)

    def _require_known(self, notes: pl.DataFrame, rubric: pl.DataFrame) -> None:
        strays = notes.join(rubric, on="case_num", how="anti")
        if strays.height:
            note, case = strays.select("pn_num", "case_num").row(0)
            raise InputError(
                f"Note {note} is of case {case}, which the rubric lacks. Add its items or correct the case."
            )
        needed = rubric.join(notes, on="case_num", how="semi", maintain_order="left")
        unknown = needed.filter(~pl.col("feature_key").is_in([feature.key for feature in self.card.features]))
        if unknown.height and self.card.head == "checklist":
            number, case = unknown.select("feature_num", "case_num").row(0)
            raise InputError(
                f"Item {number} of case {case} is new or reworded since this model was trained "
                f"({unknown.height} such in all). Restore the old wording, which keeps its marks; or mark the new one "
                "with notescore review EXAM, and train on it with notescore run EXAM"
            )

    def _predictor(self, notes: pl.DataFrame, rubric: pl.DataFrame) -> Predictor:
        runtime = self._runtime
        if runtime == "auto":
            passes = _pairs(notes.head(WORTH_A_GPU), rubric).height if self.card.head == "pair" else notes.height
            runtime = "auto" if passes >= WORTH_A_GPU and gpu_count() else "cpu"
        if runtime not in self._predictors:
            self._predictors[runtime] = Predictor(self.card, self._tokenizer, load_runtime(self.folder, runtime))
        return self._predictors[runtime]

    def _tokenize(self, notes: pl.DataFrame) -> list[TokenizedNote]:
        return tokenize_notes(self._tokenizer, notes.unique("note_key", maintain_order=True))

    def _answers(self, notes: pl.DataFrame, rubric: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
        """Every pair's decision, those of empty notes too, which have no scores."""
        for feature in rubric_features(rubric):
            if feature.key not in self._expected:
                self._expected[feature.key] = self.expectation(feature)
        decided = judged(scores, notes, rubric, self.calibration, self._expected)
        trusted = [key for key, count in self.examples.items() if count >= MIN_EXAMPLES]
        answers = (
            _pairs(notes, rubric)
            .join(decided, on=PAIR, how="left", maintain_order="left")
            .with_columns(
                pl.col("found").fill_null(False),
                pl.col("spans").fill_null([]),
                pl.col("confidence").fill_null(1.0),
                pl.col("needs_review").fill_null(True) | ~pl.col("feature_key").is_in(trusted),
            )
        )
        return flagged(answers, NoteFlags(rubric)(answers, notes))


def _pairs(notes: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    return notes.select("note_key", "case_num").join(rubric, on="case_num", maintain_order="left_right").select(PAIR)


def _from_pandas(notes: Any) -> pl.DataFrame:
    if not hasattr(notes, "convert_dtypes"):
        raise InputError(f"The notes are a {type(notes).__name__}. Give a polars or pandas data frame.")
    return pl.from_pandas(notes.convert_dtypes().astype("string"))  # ids that pandas read as 16.0 become "16"
