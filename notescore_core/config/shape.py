"""An encoder's size, known without loading it."""

from pathlib import Path
from typing import NamedTuple

from notescore_core.files import read_json

# Width and layers, by a word in the name of an encoder that has not been downloaded yet.
BY_NAME = {"L6": (384, 6), "L12": (384, 12), "xsmall": (384, 12), "xxlarge": (1536, 48), "xlarge": (1536, 24)}
BY_NAME |= {"large": (1024, 24), "small": (768, 6), "": (768, 12)}
LARGEST_VOCABULARY = 128_100  # DeBERTa's


class Shape(NamedTuple):
    width: int
    layers: int
    words: int

    @property
    def layer_weights(self) -> int:
        return 12 * self.width**2 * self.layers

    @property
    def word_weights(self) -> int:
        return self.words * self.width

    @property
    def weights(self) -> int:
        return self.layer_weights + self.word_weights


def encoder_shape(encoder: str | Path) -> Shape:
    from huggingface_hub import try_to_load_from_cache

    folder = Path(encoder)
    try:
        file = folder / "config.json" if folder.is_dir() else try_to_load_from_cache(str(encoder), "config.json")
        config = read_json(Path(str(file)))
    except (ValueError, OSError):  # not downloaded yet, or broken, which loading it will explain
        config = {}
    width, layers = next(shape for word, shape in BY_NAME.items() if word in folder.name)
    return Shape(
        config.get("hidden_size", width),
        config.get("num_hidden_layers", layers),
        config.get("vocab_size", LARGEST_VOCABULARY),
    )
