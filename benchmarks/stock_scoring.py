"""Text to spans around a peer's runtime, with transformers' tokenizer and length-sorted batches."""

from pathlib import Path

import numpy as np
import polars as pl
from transformers import AutoTokenizer

from benchmarks.scoring_peers import Peer
from notescore_core.exam.exam import rubric_features
from notescore_core.exam.identity import canonical_id

Spans = list[tuple[int, int]]


class StockScorer:
    def __init__(self, folder: Path, rubric: pl.DataFrame) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.features = rubric_features(rubric)

    def by_pairs(self, peer: Peer, notes: pl.DataFrame) -> list[Spans]:
        """A pass for each note and item, as in the published method."""
        pairs = [(text, output) for text, outputs in self._asked(notes) for output in outputs]
        wordings = [self.features[output].wording for _, output in pairs]
        return self._spans(peer, [text for text, _ in pairs], wordings, [[output] for _, output in pairs])

    def by_notes(self, peer: Peer, notes: pl.DataFrame) -> list[Spans]:
        asked = self._asked(notes)
        return self._spans(peer, [text for text, _ in asked], None, [outputs for _, outputs in asked])

    def _asked(self, notes: pl.DataFrame) -> list[tuple[str, list[int]]]:
        outputs: dict[str, list[int]] = {}
        for output, feature in enumerate(self.features):
            outputs.setdefault(feature.case, []).append(output)
        return [(text, outputs[canonical_id(case)]) for case, text in notes["case_num", "pn_history"].iter_rows()]

    def _spans(self, peer: Peer, texts: list[str], wordings: list[str] | None, outputs: list[list[int]]) -> list[Spans]:
        encoded = self.tokenizer(texts, wordings)
        order = np.argsort([len(ids) for ids in encoded["input_ids"]]).tolist()
        spans: list[list[Spans]] = [[] for _ in texts]
        for first in range(0, len(order), peer.batch):
            rows = order[first : first + peer.batch]
            batch = self.tokenizer.pad({"input_ids": [encoded["input_ids"][row] for row in rows]}, return_tensors="np")
            marked = peer.logits(batch["input_ids"], batch["attention_mask"]) >= 0
            for row, marks in zip(rows, marked, strict=True):
                offsets, length = encoded[row].offsets, encoded[row].sequence_ids.count(0)
                for output in outputs[row]:
                    edges = np.flatnonzero(np.diff(marks[1 : 1 + length, output], prepend=False, append=False))
                    runs = edges.reshape(-1, 2)
                    spans[row].append([(offsets[start + 1][0], offsets[stop][1]) for start, stop in runs])
        return [each for by_output in spans for each in by_output]
