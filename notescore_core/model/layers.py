"""The forward pass of BERT and DeBERTa-v2/v3 on packed tokens, over the modules that transformers built."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers.activations import ACT2FN

from notescore_core.model.attention import Distances, attend
from notescore_core.model.dropout import dropout
from notescore_core.model.layout import Layout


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


def run_packed(transformer: Any, layout: Layout, recompute: bool) -> Tensor:
    stack = transformer.encoder
    hidden = embedded = _embed(transformer.embeddings, layout)
    relative = _relative_embeddings(stack, layout) if transformer.config.model_type == "deberta-v2" else None
    run_layer = partial(checkpoint, _layer, use_reentrant=False) if recompute else _layer
    for index, layer in enumerate(stack.layer):
        hidden = run_layer(layer, hidden, relative, layout)
        if index == 0 and getattr(stack, "conv", None):
            hidden = _convolve(stack.conv, embedded, hidden, layout)
    return hidden


def _rate(module: Any) -> float:
    return module.p if module.training else 0.0


def _embed(embeddings: Any, layout: Layout) -> Tensor:
    hidden = embeddings.word_embeddings(layout.send(layout.packed.ids))
    if embeddings.position_embeddings is not None:
        hidden = hidden + embeddings.position_embeddings(layout.positions)
    if (types := embeddings.token_type_embeddings) is not None:
        hidden = hidden + types(layout.send(layout.packed.types.clip(max=types.num_embeddings - 1)))
    if getattr(embeddings, "embed_proj", None):
        hidden = embeddings.embed_proj(hidden)
    return dropout(embeddings.LayerNorm(hidden), _rate(embeddings.dropout))


def _relative_embeddings(stack: Any, layout: Layout) -> tuple[Tensor, Tensor]:
    from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

    buckets, reach = stack.position_buckets, layout.longest
    rows = make_log_bucket_position(torch.arange(-reach, reach + 1), buckets, stack.max_relative_positions)
    used, rows = (rows.long() + buckets).clamp(0, 2 * buckets - 1).unique(return_inverse=True)
    table = stack.rel_embeddings(layout.send(used.numpy()))
    return stack.LayerNorm(table) if "layer_norm" in stack.norm_rel_ebd else table, layout.send(rows.numpy())


def _layer(layer: Any, hidden: Tensor, relative: tuple[Tensor, Tensor] | None, layout: Layout) -> Tensor:
    attention = layer.attention.self
    heads = (attention.num_attention_heads, -1)
    distances = None
    if relative:
        projections = attention.query_proj, attention.key_proj, attention.value_proj
        table = dropout(relative[0], _rate(attention.pos_dropout))
        distances = Distances(
            *(each(table).index_select(0, relative[1]).unflatten(1, heads) for each in projections[:2])
        )
    else:
        projections = attention.query, attention.key, attention.value
    query, key, value = (each(hidden).unflatten(1, heads) for each in projections)
    context = attend(query, key, value, distances, layout, _rate(attention.dropout))
    hidden = _add_norm(layer.attention.output, context.flatten(1), hidden)
    return _add_norm(layer.output, layer.intermediate(hidden), hidden)


def _add_norm(block: Any, update: Tensor, residual: Tensor) -> Tensor:
    return block.LayerNorm(dropout(block.dense(update), _rate(block.dropout)) + residual)


def _convolve(block: Any, embedded: Tensor, hidden: Tensor, layout: Layout) -> Tensor:
    """One convolution over all sequences, with enough zeros between them that none sees its neighbour."""
    gap = block.conv.padding[0]
    places = layout.spaced(gap)
    spaced = embedded.new_zeros(len(embedded) + gap * len(layout.lengths), embedded.shape[1])
    mixed = block.conv(spaced.index_copy(0, places, embedded).T).T.index_select(0, places)
    return block.LayerNorm(hidden + ACT2FN[block.conv_act](dropout(mixed, _rate(block.dropout))))
