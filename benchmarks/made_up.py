"""A DeBERTa with random weights, whose words are w0, w1 and so on. Nothing is downloaded."""

import tomllib
from pathlib import Path
from typing import Any

from transformers import BertTokenizer

from benchmarks import contenders
from benchmarks.shapes import deberta_config
from notescore_core.model.source import quietly

PAPER = Path(__file__).parents[1] / "notescore_pipeline" / "recipes" / "paper.toml"


def shaped_config(width: int, layers: int, **changes: Any) -> Any:
    config = deberta_config("v3-xsmall")
    shape = {"hidden_size": width, "num_attention_heads": width // 64, "intermediate_size": 4 * width}
    config.update(shape | {"num_hidden_layers": layers} | changes)
    return config


def tiny_config() -> Any:
    return shaped_config(64, 2, vocab_size=30_005)


def write_encoder(config: Any, folder: Path) -> None:
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{number}" for number in range(30_000))]
    with quietly():
        contenders.random_transformer(config).bfloat16().save_pretrained(folder)
        BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}).save_pretrained(folder)


def plain_training() -> dict[str, Any]:
    """Settings with dropout and no augmentation, under which every weight learns."""
    return dict(tomllib.loads(PAPER.read_text(encoding="utf-8"))["train"])
