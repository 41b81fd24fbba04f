"""The ways to run an encoder that the encoder benchmarks compare, and how they are timed."""

import gc
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel

from notescore_core.model.device import pick_device
from notescore_core.model.encoder import Encoder
from notescore_core.model.packed import Packed
from notescore_core.model.packed.operations import Operations
from notescore_core.model.packed.packing import Packing

DEVICE = pick_device()
ON_GPU = DEVICE.type == "cuda"
FIXED_WIDTH = 354  # what the published method pads every sequence to
NOTE_TOKENS = 204
OURS = "notescore"

Pass = Callable[[], Tensor]  # one batch through the encoder
Contender = Callable[[Any, list[Packed]], list[Pass]]  # sets up a transformers module, and readies each batch for it


def note_batches(count: int, size: int, shuffled: bool = False) -> list[Packed]:
    """Sequences as long as notes: evenly spaced batches of a large sorted pool, or the same sequences shuffled."""
    rng = np.random.default_rng(0)
    pool = np.sort(rng.normal(NOTE_TOKENS, 38, 4096).round().clip(30, FIXED_WIDTH).astype(np.int64)).reshape(-1, size)
    lengths = pool[((np.arange(count) + 0.5) * len(pool) / count).astype(int)]
    if shuffled:
        lengths = rng.permutation(lengths.ravel()).reshape(count, size)
    return [Packed(rng.integers(5, 30_000, each.sum()), np.zeros(each.sum(), np.int64), each) for each in lengths]


def random_transformer(config: Any) -> Any:
    torch.manual_seed(0)
    with DEVICE:
        return AutoModel.from_config(config)


def ours(transformer: Any, batches: list[Packed], operations: Operations | None = None) -> list[Pass]:
    """Unlike the peers, this also pays for moving each batch to the device."""
    encoder = Encoder(transformer).train(transformer.training)
    encoder.operations = operations
    return [partial(encoder, batch) for batch in batches]


def stock(transformer: Any, batches: list[Packed], width: int = 0, compiled: bool = False) -> list[Pass]:
    def ready(batch: Packed) -> Pass:
        real = torch.arange(max(width, batch.lengths.max())) < torch.tensor(batch.lengths)[:, None]
        ids = torch.zeros_like(real, dtype=torch.long).masked_scatter(real, torch.tensor(batch.ids)).to(DEVICE)
        mask = real.long().to(DEVICE)
        return lambda: transformer(input_ids=ids, attention_mask=mask).last_hidden_state

    for layer in transformer.encoder.layer if compiled else ():
        layer.compile(dynamic=True)
    return [ready(batch) for batch in batches]


def disentangled_flash(transformer: Any, batches: list[Packed], compiled: bool = False) -> list[Pass]:
    """Its packed interface. `compiled` also fuses what lies around its attention."""
    import disentangled_flash as peer

    def ready(batch: Packed) -> Pass:
        packing = Packing(batch, DEVICE)
        ids, bounds = packing.send(batch.ids)[:, None], packing.bounds  # DeBERTa embeds each token on its own
        known = {"packed_info": peer.validate_cu_seqlens(bounds, len(ids)), "output_hidden_states": False}
        encode = partial(transformer.encoder.forward_packed, cu_seqlens=bounds, max_seqlen=packing.longest, **known)
        return lambda: encode(transformer.embeddings(ids)[:, 0]).last_hidden_state

    peer.optimize_deberta(transformer, backend="triton" if ON_GPU else "torch", inference=not transformer.training)
    for layer in transformer.encoder.layer if compiled else ():
        for block in layer.attention.output, layer.intermediate, layer.output:
            block.compile(dynamic=True)
    return [ready(batch) for batch in batches]


def peers(config: Any) -> dict[str, Contender]:
    """Each at its best settings, for sorted batches."""
    found: dict[str, Contender] = {"transformers, sorted": stock}
    if ON_GPU:
        found["transformers, sorted, compiled"] = partial(stock, compiled=True)
    if config.model_type == "deberta-v2" and find_spec("disentangled_flash"):
        found["disentangled-flash, packed"] = disentangled_flash
        if ON_GPU:
            found["disentangled-flash, packed, compiled"] = partial(disentangled_flash, compiled=True)
    return found


def other_tilings(operations: Operations) -> dict[str, Contender]:
    """Our kernels with each of the launch settings that the first-use trial chooses from."""
    from notescore_core.model.packed.kernels.attention import TILINGS, attend

    return {
        f"notescore, tile {tiling.size}, {tiling.warps} warps, {tiling.stages} stages": partial(
            ours, operations=operations._replace(attend=partial(attend, tiling=tiling))
        )
        for tiling in TILINGS
    }


def seconds(steps: list[Callable[[], Any]]) -> float:
    """The median of 3 rounds of all the steps, after one to warm up. One thread is timed in CPU time."""
    clock = time.process_time if not ON_GPU and torch.get_num_threads() == 1 else time.perf_counter

    def timed(some: list[Callable[[], Any]]) -> float:
        start = clock()
        for step in some:
            step()
        if ON_GPU:
            torch.cuda.synchronize()
        return clock() - start

    timed(steps)
    return float(np.median([timed(steps) for _ in range(3)]))


def measure_each(measures: Mapping[str, Callable[[], Any]]) -> Iterator[tuple[str, Any]]:
    """A contender that can't run here is named and left out, so that it doesn't cost the others their figures."""
    for name, measure in measures.items():
        gc.collect()
        if ON_GPU:
            torch.compiler.reset()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        try:
            yield name, measure()
        except Exception as error:
            if name == OURS:
                raise
            print(f"Left out, because it failed: {name}: {error!r}", file=sys.stderr)
