"""The encoder with a head that marks the tokens expressing each item."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from notescore_core.errors import InputError
from notescore_core.exam.identity import Feature
from notescore_core.model.card import HEAD_FILE, Head, ModelCard
from notescore_core.model.encoder import Encoder, load_encoder
from notescore_core.model.packed import Packed
from notescore_core.model.source import encoder_folder
from notescore_core.model.tokens import NoteTokenizer

START_BIAS = -4.5  # about one token in ninety belongs to a given item


class SpanModel(nn.Module):
    """The `checklist` head has an output for each item. The `pair` head has one, for the item beside the note."""

    def __init__(self, encoder: Encoder, tokenizer: NoteTokenizer, card: ModelCard) -> None:
        super().__init__()
        if card.max_tokens > encoder.longest:
            raise InputError(
                f"`max_tokens` is {card.max_tokens}, and the encoder takes {encoder.longest} tokens at most. "
                "Lower it: longer notes are read in overlapping windows."
            )
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.card = card
        self.head = nn.Linear(encoder.config.hidden_size, len(_output_keys(card)))
        nn.init.constant_(self.head.bias, START_BIAS)
        self.fresh = list(range(self.head.out_features))  # the outputs that no earlier model has trained

    @classmethod
    def start(cls, source: str | Path, head: Head, features: Sequence[Feature], max_tokens: int) -> Self:
        """From an encoder, or from a saved model, whose outputs for the same items are kept. In training mode."""
        card = ModelCard(head, tuple(features), max_tokens)
        model = cls(load_encoder(source), NoteTokenizer.from_encoder(encoder_folder(source)), card)
        if (Path(source) / HEAD_FILE).exists():
            model._inherit(Path(source))
        return model.train()

    @classmethod
    def load(cls, folder: Path) -> Self:
        """A saved model, on the CPU and in evaluation mode."""
        card = ModelCard.load(folder)
        model = cls(load_encoder(folder), NoteTokenizer.load(folder), card)
        model._inherit(Path(folder))
        return model.eval()

    def _inherit(self, folder: Path) -> None:
        known = {key: row for row, key in enumerate(_output_keys(ModelCard.load(folder)))}
        rows = {row: known[key] for row, key in enumerate(_output_keys(self.card)) if key in known}
        with torch.no_grad():
            for name, stored in load_file(folder / HEAD_FILE).items():
                self.head.get_parameter(name)[list(rows)] = stored[list(rows.values())].float()
        self.fresh = [row for row in self.fresh if row not in rows]

    def freeze(self, device: torch.device) -> Self:
        """Make this model as fast as it can be at scoring on `device`. It is then no longer fit to train or save."""
        self.encoder.freeze(device)
        return self.eval().requires_grad_(False).to(device)

    def forward(self, packed: Packed) -> Tensor:
        """Logits [tokens, outputs]."""
        hidden = self.encoder(packed)
        with torch.autocast(hidden.device.type, enabled=False):  # bfloat16 would round a logit of 8 by up to 0.03
            return self.head(hidden.to(self.head.weight.dtype))

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)
        self.tokenizer.save(folder)
        self.card.save(folder)
        save_file(self.head.state_dict(), folder / HEAD_FILE)


def _output_keys(card: ModelCard) -> list[str]:
    return ["pair"] if card.head == "pair" else [feature.key for feature in card.features]
