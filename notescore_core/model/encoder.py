"""A pretrained encoder behind one interface: packed tokens in, one vector a token out."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from notescore_core.errors import InputError, first_line
from notescore_core.model.device import inference_dtype
from notescore_core.model.packed import Packed
from notescore_core.model.packed.dropout import rate_of
from notescore_core.model.packed.fused import Workload, pick_operations
from notescore_core.model.packed.layers import run_packed, runs_packed
from notescore_core.model.packed.operations import Operations
from notescore_core.model.packed.packing import Packing
from notescore_core.model.packed.relative import DistanceCache
from notescore_core.model.source import encoder_folder, quietly, unloadable


class Encoder(nn.Module):
    """`transformer` is the stock transformers module. It owns the parameters, and can still be called as usual."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        self.config = transformer.config
        self.operations: Operations | None = None  # None: the fastest that work on the device
        self._distances = DistanceCache()
        self._recompute = False

    @property
    def longest(self) -> int:
        """The most tokens that a sequence may have."""
        positions = getattr(self.transformer.embeddings, "position_embeddings", None)
        reserved = getattr(positions, "padding_idx", None)  # RoBERTa counts positions from after its padding id
        return self.config.max_position_embeddings - (0 if reserved is None else reserved + 1)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def checkpoint_activations(self) -> None:
        """Recompute each layer during the backward pass instead of keeping its activations."""
        self._recompute = True
        if not runs_packed(self.config):
            self.transformer.activation_checkpointing_enable()

    def forward(self, packed: Packed) -> Tensor:
        if (longest := packed.lengths.max()) > self.longest:
            raise InputError(
                f"A sequence has {longest} tokens, and the encoder takes {self.longest}. Lower `max_tokens`."
            )
        return self._run_packed(packed) if runs_packed(self.config) else self._run_padded(packed)

    def _run_packed(self, packed: Packed) -> Tensor:
        packing, work = Packing(packed, self.device), self._workload()
        operations = self.operations or pick_operations(work)
        distances = self._distances.get(self.transformer, packing, work.frozen) if work.relative else lambda _: None
        return run_packed(self.transformer, packing, distances, operations, self._recompute and torch.is_grad_enabled())

    def _workload(self) -> Workload:
        attention, kind = self.transformer.encoder.layer[0].attention.self, self.device.type
        learns = any(weight.requires_grad or weight.grad is not None for weight in self.parameters())
        mixed = torch.is_autocast_enabled(kind)
        return Workload(
            device=self.device,
            dtype=torch.get_autocast_dtype(kind) if mixed else next(self.parameters()).dtype,
            heads=attention.num_attention_heads,
            head_size=attention.attention_head_size,
            relative=self.config.model_type == "deberta-v2",
            gelu=self.config.hidden_act == "gelu",
            frozen=not (mixed or self.training or learns),
            rate=rate_of(attention.dropout),
        )

    def freeze(self, device: torch.device) -> Self:
        """For inference on `device`, as fast as can be. On a GPU this rounds the weights to half precision."""
        self.zero_grad()
        self._distances = DistanceCache()
        dtype = inference_dtype(device, self.config.model_type)
        with torch.inference_mode(False):  # or the moved weights would not count their changes
            for weight in self.parameters():  # not the buffers: rounded rotary frequencies would misplace tokens
                weight.data = weight.data.to(device, dtype)
            return self.eval().requires_grad_(False).to(device)

    def _run_padded(self, packed: Packed) -> Tensor:
        # Ranks that share partitioned parameters must call the module equally often, so each makes one group.
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        packing = Packing(packed, self.device, fill=0) if distributed else Packing(packed, self.device)
        ids, types = packing.send(packed.ids), packing.send(packed.types)
        outputs = []
        for group in packing.groups:
            inputs = {"input_ids": group.pad(ids).where(group.real, self.config.pad_token_id or 0)}
            if getattr(self.config, "type_vocab_size", 0) > 1:
                inputs["token_type_ids"] = group.pad(types)
            outputs.append(self.transformer(**inputs, attention_mask=group.real.long()).last_hidden_state)
        return packing.unpad(outputs)

    def save(self, folder: Path) -> None:
        """A folder that `load_encoder` and transformers' `from_pretrained` both read."""
        with quietly():
            self.transformer.save_pretrained(folder)


@torch.inference_mode(False)
def load_encoder(source: str | Path) -> Encoder:
    """By hub name or folder, in float32 whatever the checkpoint holds, and in evaluation mode."""
    folder = encoder_folder(source)
    try:
        with quietly():
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            if config.model_type not in MODEL_FOR_MASKED_LM_MAPPING_NAMES or config.is_encoder_decoder:
                raise ValueError(f"'{config.model_type}' is not a BERT-style encoder")
            transformer, report = AutoModel.from_pretrained(
                folder,
                config=config,
                dtype=torch.float32,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                use_kernels=False,  # by default it swaps layers for code that it downloads from the hub
            )
    except Exception as error:  # each file format fails with its own library's errors
        raise unloadable(source, first_line(error)) from error

    # transformers fills these with random numbers and carries on.
    unusable = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    if missing := sorted(name for name in unusable if not name.startswith("pooler.")):
        raise unloadable(source, f"{len(missing)} of its weights are missing or misshapen, such as {missing[0]}")
    if hasattr(transformer, "pooler"):
        transformer.pooler = None
    return Encoder(transformer).eval()
