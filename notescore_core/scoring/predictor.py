"""Token probabilities for each note and the items of its case, from either head and on any runtime."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from notescore_core.config.gpus import gpu_count
from notescore_core.errors import InputError, TrainingError
from notescore_core.exam.exam import PAIR
from notescore_core.exam.identity import Feature
from notescore_core.files import read_json, reading
from notescore_core.model.card import HEAD_FILE, ModelCard
from notescore_core.model.integrity import require_intact
from notescore_core.model.onnx.session import ONNX_FILE, ONNX_WEIGHTS
from notescore_core.model.tokens import NoteTokenizer, TokenizedNote
from notescore_core.model.windows import Window, windows
from notescore_core.scoring.decoding import FLOOR, SCORES
from notescore_core.scoring.gpu_runtime import GpuRuntime
from notescore_core.scoring.onnx_runtime import OnnxRuntime
from notescore_core.scoring.runtime import Hits, Runtime

Progress = Callable[[int], None]  # told how many more notes are done
RuntimeName = Literal["auto", "cpu", "torch"]


class Query(NamedTuple):
    """What one pass over a note answers: all of its case's items, or the one whose wording is beside it."""

    first: int  # where its items begin in the list of keys
    outputs: np.ndarray  # the head's output for each of them
    wording: np.ndarray | None


class Pass(NamedTuple):
    """One window of a note through the encoder."""

    note: int
    query: Query
    window: Window


class Predictor:
    def __init__(self, card: ModelCard, tokenizer: NoteTokenizer, runtime: Runtime) -> None:
        self.card = card
        self.tokenizer = tokenizer
        self._runtime = runtime

    @classmethod
    def load(cls, folder: Path, runtime: RuntimeName = "auto") -> Self:
        """`auto` is a free GPU or else `cpu`: ONNX Runtime if the folder has an ONNX form, and PyTorch if not."""
        folder = Path(folder)
        return cls(ModelCard.load(folder), NoteTokenizer.load(folder), load_runtime(folder, runtime))

    def close(self) -> None:
        """Gives a GPU back to other jobs. The next call of `scores` asks for one again."""
        if isinstance(self._runtime, GpuRuntime):
            self._runtime.close()

    def scores(
        self,
        notes: Sequence[TokenizedNote],
        features: Sequence[Feature] | None = None,
        floor: float = FLOOR,
        progress: Progress | None = None,
    ) -> pl.DataFrame:
        """SCORES for each note against the `features` of its case, by default those that the model was trained on."""
        keys, queries = self._queries(self.card.features if features is None else features, notes)
        parts = [SCORES.to_frame()]
        for group, passes in self._groups(notes, queries):
            if passes:
                asked = [each.query.outputs for each in passes]
                hits = self._runtime.read([each.window for each in passes], asked, floor)
                parts.append(_score_rows(hits, passes, group, keys))
            if progress:
                progress(len(group))
        scores = pl.concat(parts, rechunk=True)
        if scores["probability"].is_nan().any():
            raise TrainingError("The model's output is not a number: its weights are damaged. Train it again.")
        # Each window of a long note has brought its own top token.
        probability = pl.col("probability")
        return scores.filter((probability >= floor) | (pl.int_range(pl.len()) == probability.arg_max()).over(PAIR))

    def _queries(
        self, features: Sequence[Feature], notes: Sequence[TokenizedNote]
    ) -> tuple[pl.Series, dict[str, list[Query]]]:
        cases = {note.case for note in notes}
        by_case: dict[str, dict[str, Feature]] = defaultdict(dict)
        for feature in features:
            if feature.case in cases:
                by_case[feature.case][feature.key] = feature
        keys: list[str] = []
        queries = {}
        for case, own in by_case.items():
            queries[case] = self._ask(list(own.values()), first=len(keys))
            keys += own
        return pl.Series(keys, dtype=pl.String), queries

    def _ask(self, features: list[Feature], first: int) -> list[Query]:
        if self.card.head == "pair":
            wordings = (self.tokenizer.encode(feature.wording) for feature in features)
            return [Query(place, np.zeros(1, np.int64), wording) for place, wording in enumerate(wordings, first)]
        outputs = {feature.key: row for row, feature in enumerate(self.card.features)}
        if unknown := [feature for feature in features if feature.key not in outputs]:
            raise InputError(f"The model was not trained on {len(unknown)} items of case {unknown[0].case}.")
        return [Query(first, np.array([outputs[feature.key] for feature in features]), None)]

    def _groups(
        self, notes: Sequence[TokenizedNote], queries: dict[str, list[Query]]
    ) -> Iterator[tuple[list[TokenizedNote], list[Pass]]]:
        """Whole notes, as many at a time as make one call of the runtime."""
        group: list[TokenizedNote] = []
        passes: list[Pass] = []
        for note in notes:
            has_text = (note.offsets[:, 1] > note.offsets[:, 0]).any()
            for query in queries.get(note.case, []) if has_text else []:
                laid_out = windows(self.tokenizer, note.ids, self.card.max_tokens, query.wording)
                passes += [Pass(len(group), query, window) for window in laid_out]
            group.append(note)
            if len(passes) >= self._runtime.windows_per_call:
                yield group, passes
                group, passes = [], []
        if group:
            yield group, passes


def _score_rows(hits: Hits, passes: list[Pass], notes: list[TokenizedNote], keys: pl.Series) -> pl.DataFrame:
    origins = np.array([(each.note, each.query.first, each.window.own_start) for each in passes])
    note, first_feature, first_token = origins[hits.window].T
    feature, token = first_feature + hits.slot, first_token + hits.token
    note_starts = np.cumsum([0, *(len(each.ids) for each in notes)])
    start, end = np.concatenate([each.offsets for each in notes])[note_starts[note] + token].T
    note_keys = pl.Series([each.key for each in notes])
    columns = [note_keys.gather(note), keys.gather(feature), token, start, end, hits.probability]
    return pl.DataFrame(dict(zip(SCORES, columns, strict=True))).cast(SCORES)[np.lexsort((token, feature, note))]


def load_runtime(folder: Path, name: RuntimeName) -> Runtime:
    on_cpu = partial(_torch_runtime if name == "torch" or not (folder / ONNX_FILE).exists() else _onnx_runtime, folder)
    if name == "cpu" or not gpu_count():
        return on_cpu()
    _require_torch_files(folder)
    return GpuRuntime(folder, on_cpu)


def _onnx_runtime(folder: Path) -> Runtime:
    for name in ONNX_FILE, ONNX_WEIGHTS:
        require_intact(folder / name)
    with reading(folder / ONNX_FILE):
        return OnnxRuntime(folder / ONNX_FILE)


def _torch_runtime(folder: Path) -> Runtime:
    from notescore_core.scoring.torch_runtime import TorchRuntime

    _require_torch_files(folder)
    return TorchRuntime(folder)


def _require_torch_files(folder: Path) -> None:
    from safetensors import safe_open

    read_json(folder / "config.json")
    for path in sorted({*folder.glob("*.safetensors"), folder / HEAD_FILE}):
        require_intact(path)
        with reading(path), safe_open(path, "numpy"):  # compares the header with the file's size
            pass
