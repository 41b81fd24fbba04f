"""Where the encoder runs, and in what precision."""

import torch

from notescore_core.config.cards import BFLOAT16_FROM
from notescore_core.config.gpus import own_cards

# These normalize the sum after every block. ModernBERT's sums grow from layer to layer, close to float16's limit.
FITS_FLOAT16 = {"bert", "deberta-v2", "distilbert", "electra", "mpnet", "roberta", "xlm-roberta"}


def pick_device() -> torch.device:
    """PyTorch's current GPU if it is one of ours, else the first that is, else the CPU."""
    ours = [card.index for card in own_cards()]
    if not (ours and torch.cuda.is_available()):
        return torch.device("cpu")
    return torch.device("cuda", current if (current := torch.cuda.current_device()) in ours else ours[0])


def has_bfloat16(device: torch.device) -> bool:
    """Whether this is a GPU from Ampere on. Older ones emulate bfloat16."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= divmod(BFLOAT16_FROM, 10)


def autocast(device: torch.device) -> torch.autocast:
    """Mixed precision for training: bfloat16, which needs no loss scaling, or else plain float32."""
    return torch.autocast(device.type, torch.bfloat16 if has_bfloat16(device) else None, enabled=has_bfloat16(device))


def inference_dtype(device: torch.device, model_type: str = "bert") -> torch.dtype:
    """float16 on a GPU, where its range is enough: it is as fast as bfloat16, and eight times as precise."""
    if device.type == "cuda" and model_type in FITS_FLOAT16:
        return torch.float16
    return torch.bfloat16 if has_bfloat16(device) else torch.float32
