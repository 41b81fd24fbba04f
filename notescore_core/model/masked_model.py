"""The encoder with a vocabulary head, for masked-language-model training."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from notescore_core.model.encoder import Encoder, load_encoder
from notescore_core.model.packed import Packed
from notescore_core.model.packed.products import with_spare_rows
from notescore_core.model.source import encoder_folder
from notescore_core.model.tokens import NoteTokenizer

HEAD_FILE = "vocabulary_head.safetensors"

# What checkpoints call the head's dense layer, its norm and its output bias. The head is the same in all of them.
HEAD_NAMES = (
    ("dense", "norm", "bias"),  # HEAD_FILE
    ("lm_predictions.lm_head.dense", "lm_predictions.lm_head.LayerNorm", "lm_predictions.lm_head.bias"),  # DeBERTa
    ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions.bias"),  # BERT
    ("lm_head.dense", "lm_head.layer_norm", "lm_head.bias"),  # RoBERTa, MPNet
    ("vocab_transform", "vocab_layer_norm", "vocab_projector.bias"),  # DistilBERT
    ("head.dense", "head.norm", "decoder.bias"),  # ModernBERT
)


class VocabularyHead(nn.Module):
    """Scores tokens against the encoder's own word embeddings."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        words, width = encoder.transformer.get_input_embeddings().weight.shape
        self.dense = nn.Linear(encoder.config.hidden_size, width)
        epsilon = next((each.eps for each in encoder.modules() if isinstance(each, nn.LayerNorm)), 1e-5)
        self.norm = nn.LayerNorm(width, eps=epsilon)
        self.bias = nn.Parameter(torch.zeros(words))
        nn.init.eye_(self.dense.weight)  # a fresh head then starts from the encoder's vectors, not from noise
        nn.init.zeros_(self.dense.bias)

    def forward(self, hidden: Tensor, embeddings: Any) -> Tensor:
        return functional.linear(self.norm(functional.gelu(self.dense(hidden))), embeddings.weight, self.bias)


class MaskedModel(nn.Module):
    def __init__(self, encoder: Encoder, tokenizer: NoteTokenizer) -> None:
        super().__init__()
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.head = VocabularyHead(encoder)

    @classmethod
    def start(cls, source: str | Path) -> Self:
        """With the checkpoint's vocabulary head, or a fresh one where it has none. In training mode."""
        model = cls(load_encoder(source), NoteTokenizer.from_encoder(encoder_folder(source)))
        if stored := _stored_head(encoder_folder(source)):
            model.head.load_state_dict(model.head.state_dict() | stored)  # ModernBERT's layers have no biases
        return model.train()

    def forward(self, packed: Packed, positions: np.ndarray | Tensor) -> Tensor:
        """Logits [positions, vocabulary] at these indices into the packed tokens."""
        indices = torch.as_tensor(positions, dtype=torch.long, device=self.encoder.device)
        hidden = with_spare_rows(self.encoder(packed).index_select(0, indices))
        return self.head(hidden, self.encoder.transformer.get_input_embeddings())[: len(indices)]

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)
        self.tokenizer.save(folder)
        save_file(self.head.state_dict(), folder / HEAD_FILE)


def save_plain(source: str | Path, folder: Path) -> None:
    """The encoder unchanged, as the folder that masked-language-model training would have left."""
    load_encoder(source).save(folder)
    NoteTokenizer.from_encoder(encoder_folder(source)).save(folder)


def _stored_head(folder: Path) -> dict[str, Tensor]:
    """Read from the files: transformers picks DeBERTa's head by a config flag, and mostly gives a random one."""
    layouts = [
        {f"{dense}.{part}": f"dense.{part}" for part in ("weight", "bias")}
        | {f"{norm}.{part}": "norm.weight" for part in ("weight", "gamma")}
        | {f"{norm}.{part}": "norm.bias" for part in ("bias", "beta")}
        | {bias: "bias"}
        for dense, norm, bias in HEAD_NAMES
    ]
    stored = _read_tensors(folder, {name for layout in layouts for name in layout})
    heads = ({ours: stored[theirs] for theirs, ours in layout.items() if theirs in stored} for layout in layouts)
    return next((head for head in heads if "dense.weight" in head), {})


def _read_tensors(folder: Path, names: set[str]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    safetensors = [*folder.glob("model*.safetensors"), *folder.glob(HEAD_FILE)]
    for path in safetensors:
        with safe_open(path, "pt") as file:
            tensors |= {name: file.get_tensor(name) for name in names.intersection(file.keys())}
    for path in () if safetensors else folder.glob("pytorch_model*.bin"):
        weights = torch.load(path, map_location="cpu", weights_only=True)
        tensors |= {name: weights[name] for name in names.intersection(weights)}
    return tensors
