"""From an encoder's hub name or folder to files on this machine. Imports no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from notescore_core.errors import InputError, first_line

VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "spm.model", "sentencepiece.bpe.model", "spiece.model")
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
WEIGHT_PATTERNS = ("model*.safetensors*", "pytorch_model*.bin*")  # in order of preference; shards have an index


def encoder_folder(source: str | Path) -> Path:
    """The folder itself, or the hub model's folder in the cache. The network is used only if the cache lacks it."""
    if Path(source).is_dir():
        return Path(source)

    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        config = try_to_load_from_cache(str(source), "config.json")
        if isinstance(config, str) and _is_whole(Path(config).parent):
            return Path(config).parent
        for weights in WEIGHT_PATTERNS:
            folder = Path(snapshot_download(str(source), allow_patterns=["config.json", *TOKENIZER_FILES, weights]))
            if any(folder.glob(weights)):
                break
    except HFValidationError as error:
        raise unloadable(source, "there is no such folder") from error
    except Exception as error:  # the hub client passes on the errors of its HTTP library
        raise unloadable(source, f"there is no such folder, and the download failed ({first_line(error)})") from error
    return folder


def _is_whole(folder: Path) -> bool:
    """Weights in shards never count, since some may be missing: the hub client then completes them."""
    has_tokenizer = any((folder / name).exists() for name in VOCABULARY_FILES)
    return has_tokenizer and any((folder / name).exists() for name in ("model.safetensors", "pytorch_model.bin"))


def unloadable(source: str | Path, reason: str) -> InputError:
    return InputError(
        f"The encoder '{source}' can't be loaded: {reason}. Set `encoder` to the hub name of a BERT-style model, "
        "or to a folder with its config.json, weights and tokenizer."
    )


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' load reports and progress bars. What matters in them is checked by the caller."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)
