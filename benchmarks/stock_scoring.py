"""The peer: text to spans with stock transformers, in length-sorted batches and in half precision on a GPU."""

from pathlib import Path

import numpy as np
import polars as pl
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer

from notescore_core.exam.exam import rubric_features
from notescore_core.exam.identity import canonical_id
from notescore_core.model.card import HEAD_FILE
from notescore_core.model.device import inference_dtype, pick_device
from notescore_core.model.source import quietly

Spans = list[tuple[int, int]]


class StockScorer:
    def __init__(self, folder: Path, rubric: pl.DataFrame) -> None:
        self.device = pick_device()
        with quietly():
            self.encoder = AutoModel.from_pretrained(folder, dtype=inference_dtype(self.device)).to(self.device).eval()
        self.tokenizer = AutoTokenizer.from_pretrained(folder, pad_token="[PAD]")
        self.head = load_file(folder / HEAD_FILE, device=str(self.device))
        self.features = rubric_features(rubric)
        self.batch = 128 if self.device.type == "cuda" else 4

    def by_pairs(self, notes: pl.DataFrame) -> list[Spans]:
        """A pass for each note and feature, as in the published method."""
        pairs = [(text, output) for text, outputs in self._asked(notes) for output in outputs]
        wordings = [self.features[output].wording for _, output in pairs]
        return self._spans([text for text, _ in pairs], wordings, [[output] for _, output in pairs])

    def by_notes(self, notes: pl.DataFrame) -> list[Spans]:
        asked = self._asked(notes)
        return self._spans([text for text, _ in asked], None, [outputs for _, outputs in asked])

    def _asked(self, notes: pl.DataFrame) -> list[tuple[str, list[int]]]:
        outputs: dict[str, list[int]] = {}
        for output, feature in enumerate(self.features):
            outputs.setdefault(feature.case, []).append(output)
        return [(text, outputs[canonical_id(case)]) for case, text in notes["case_num", "pn_history"].iter_rows()]

    @torch.inference_mode()
    def _spans(self, texts: list[str], wordings: list[str] | None, outputs: list[list[int]]) -> list[Spans]:
        encoded = self.tokenizer(texts, wordings)
        order = np.argsort([len(ids) for ids in encoded["input_ids"]]).tolist()
        spans = []
        for first in range(0, len(order), self.batch):
            rows = order[first : first + self.batch]
            batch = self.tokenizer.pad({"input_ids": [encoded["input_ids"][row] for row in rows]}, return_tensors="pt")
            hidden = self.encoder(**batch.to(self.device)).last_hidden_state
            marked = (torch.nn.functional.linear(hidden.float(), **self.head) >= 0).cpu().numpy()
            for row, marks in zip(rows, marked, strict=True):
                offsets, length = encoded[row].offsets, encoded[row].sequence_ids.count(0)
                for output in outputs[row]:
                    edges = np.flatnonzero(np.diff(marks[1 : 1 + length, output], prepend=False, append=False))
                    spans.append([(offsets[start + 1][0], offsets[stop][1]) for start, stop in edges.reshape(-1, 2)])
        return spans
