"""The forward pass of BERT and DeBERTa-v2/v3 on packed tokens, over the modules that transformers built."""

from functools import partial
from typing import Any

from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers.activations import ACT2FN

from notescore_core.model.packed.dropout import dropout, rate_of
from notescore_core.model.packed.operations import Operations
from notescore_core.model.packed.packing import Packing
from notescore_core.model.packed.products import dense, project, with_spare_rows
from notescore_core.model.packed.relative import Distances


def runs_packed(config: Any) -> bool:
    """BERT, and DeBERTa-v2 with the options that every published v2 and v3 model has."""
    if config.model_type == "bert":
        return not config.is_decoder
    return (
        config.model_type == "deberta-v2"
        and config.relative_attention
        and getattr(config, "share_att_key", False)
        and getattr(config, "position_buckets", -1) > 0
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
    )


def run_packed(
    transformer: Any, packing: Packing, distances: Distances, operations: Operations, recompute: bool
) -> Tensor:
    stack = transformer.encoder
    embedded = _embed(transformer.embeddings, packing)
    hidden, tokens = with_spare_rows(embedded), len(embedded)
    run_layer = partial(checkpoint, _layer, use_reentrant=False) if recompute else _layer
    for index, layer in enumerate(stack.layer):
        hidden = run_layer(layer, hidden, packing, distances, operations)
        if index == 0 and getattr(stack, "conv", None):
            hidden = with_spare_rows(_convolve(stack.conv, embedded, hidden[:tokens], packing))
    return hidden[:tokens]


def _embed(embeddings: Any, packing: Packing) -> Tensor:
    hidden = embeddings.word_embeddings(packing.send(packing.packed.ids))
    if embeddings.position_embeddings is not None:
        hidden = hidden + embeddings.position_embeddings(packing.positions)
    if (types := embeddings.token_type_embeddings) is not None:
        hidden = hidden + types(packing.send(packing.packed.types.clip(max=types.num_embeddings - 1)))
    if getattr(embeddings, "embed_proj", None):
        hidden = embeddings.embed_proj(hidden)
    return dropout(embeddings.LayerNorm(hidden), rate_of(embeddings.dropout))


def _layer(layer: Any, hidden: Tensor, packing: Packing, distances: Distances, operations: Operations) -> Tensor:
    def add(block: Any, update: Tensor, residual: Tensor) -> Tensor:
        return operations.add_norm(
            block.LayerNorm, dropout(dense(update, block.dense), rate_of(block.dropout)), residual
        )

    attention = layer.attention.self
    suffix = "_proj" if hasattr(attention, "query_proj") else ""  # DeBERTa's names, or BERT's
    projections = [getattr(attention, name + suffix) for name in ("query", "key", "value")]
    qkv = project(hidden, projections, attention.num_attention_heads)
    context = operations.attend(
        qkv[: len(packing.packed.ids)], distances(attention), packing, rate_of(attention.dropout)
    )
    hidden = add(layer.attention.output, with_spare_rows(context.flatten(1)), hidden)
    return add(layer.output, operations.expand(layer.intermediate, hidden), hidden)


def _convolve(block: Any, embedded: Tensor, hidden: Tensor, packing: Packing) -> Tensor:
    """One convolution over all sequences, with enough zeros between them that none sees its neighbour."""
    gap = block.conv.padding[0]
    places = packing.spaced(gap)
    spaced = embedded.new_zeros(len(embedded) + gap * len(packing.lengths), embedded.shape[1])
    mixed = block.conv(spaced.index_copy(0, places, embedded).T).T.index_select(0, places)
    return block.LayerNorm(hidden + ACT2FN[block.conv_act](dropout(mixed, rate_of(block.dropout))))
