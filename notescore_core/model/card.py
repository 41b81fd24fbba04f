"""What a saved model is: its head, the items it was trained on and how much it reads at once."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

from notescore_core.errors import InputError
from notescore_core.exam.identity import Feature
from notescore_core.files import read_versioned, reading, write_json

CARD_FILE = "card.json"
WEIGHTS_FILE = "model.safetensors"
HEAD_FILE = "head.safetensors"
FORMAT = 1

Head = Literal["pair", "checklist"]


@dataclass(frozen=True)
class ModelCard:
    head: Head
    features: tuple[Feature, ...]  # a checklist head has one output for each, in this order
    max_tokens: int

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = Path(folder) / CARD_FILE
        if not path.is_file():
            raise InputError(f"{folder} is not a model: it has no {CARD_FILE}. `notescore export` writes one.")
        with reading(path):
            card = read_versioned(path, FORMAT)
            return cls(card["head"], tuple(Feature(**feature) for feature in card["features"]), card["max_tokens"])

    def save(self, folder: Path) -> None:
        write_json(Path(folder) / CARD_FILE, {"format": FORMAT, **asdict(self)})
