"""The published DeBERTa models' shapes, for timing them with random weights."""

from transformers import DebertaV2Config

SHAPES = {"v3-xsmall": (384, 12), "v3-small": (768, 6), "v3-base": (768, 12), "v3-large": (1024, 24)}  # width, layers


def deberta_config(name: str) -> DebertaV2Config:
    width, layers = SHAPES[name]
    return DebertaV2Config(
        vocab_size=128_100,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
        relative_attention=True,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type="p2c|c2p",
        position_biased_input=False,
        type_vocab_size=0,
    )
