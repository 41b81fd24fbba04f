"""Tiny encoders with random weights and real tokenizers, saved as the published ones are. Nothing is downloaded."""

import io
import json
import re
import string
from pathlib import Path
from typing import Any

TEXT = """\
Patient is a 17 yo male with chest pain and palpitations for 3 months. He felt like passing out while playing ball.
Ms. Smith is a 45 year old woman who reports nervousness, trouble sleeping and no appetite since last week.
HPI: 20 y/o F presents with right lower quadrant abdominal pain, 5/10, dull and cramping, that started 8 hours ago.
She denies fever, chills, nausea, vomiting, diarrhea, cough, headache, dizziness or shortness of breath.
The pain is worse with walking and better with ibuprofen. No recent travel, weight loss or night sweats.
PMH: asthma, hypertension and diabetes. Medications: none. Allergies: NKDA. Surgery: none.
FH: father had a heart attack at 52, mother has thyroid disease. Family history of MI.
SH: drinks coffee and alcohol on weekends, does not smoke, takes Adderall from a friend; stress at work.
Lightheaded, tired and sweating at night, with heart racing, chest pressure and tightness (2-3 episodes a day).
Last menstrual period was two weeks ago. Burning in the stomach after meals, dark stools, back pain, rash.
"""
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "éñüµ°"
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}


def deberta_config(conv: bool = True, **changes: Any) -> Any:
    """The options of the published v2 and v3 models, on a tiny shape."""
    from transformers import DebertaV2Config

    options = {
        "vocab_size": 400,
        "relative_attention": True,
        "position_buckets": 256,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
        "pos_att_type": "p2c|c2p",
        "position_biased_input": False,
        "type_vocab_size": 0,
        "layer_norm_eps": 1e-7,
    }
    convolution = {"conv_kernel_size": 3, "conv_act": "gelu"} if conv else {}
    return DebertaV2Config(**SHAPE | options | convolution | changes)


def tiny_bert(folder: Path) -> Path:
    """Like all-MiniLM: WordPiece, safetensors, a pooler and no vocabulary head."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    from notescore_core.model.source import quietly

    letters = sorted(set(CHARACTERS.lower()))
    words = sorted(set(re.findall(r"[a-z]+", TEXT.lower())))
    endings = [f"##{piece}" for piece in (*letters, "ing", "ed", "es", "ness", "er")]
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words, *endings])
    with torch.random.fork_rng(), quietly():
        torch.manual_seed(0)
        BertModel(BertConfig(vocab_size=len(pieces), **SHAPE)).save_pretrained(folder)
        BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}).save_pretrained(folder)
    return Path(folder)


def tiny_deberta(folder: Path, conv: bool = True) -> Path:
    """Like Microsoft's: `spm.model` alone, float16 weights in `pytorch_model.bin`, and keys that transformers lacks."""
    import sentencepiece
    import torch
    from transformers import DebertaV2ForMaskedLM

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*TEXT.splitlines(), *TEXT.lower().splitlines(), *TEXT.split(), " ".join(CHARACTERS)]),
        model_writer=pieces,
        vocab_size=350,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
        pad_id=0,
        bos_id=1,
        eos_id=2,
        unk_id=3,
        pad_piece="[PAD]",
        bos_piece="[CLS]",
        eos_piece="[SEP]",
        unk_piece="[UNK]",
    )
    (folder / "spm.model").write_bytes(pieces.getvalue())
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}', encoding="utf-8")

    config = deberta_config(conv, legacy=False)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        weights = DebertaV2ForMaskedLM(config).state_dict()
        weights["deberta.embeddings.position_embeddings.weight"] = torch.randn(512, config.hidden_size)
        weights["mask_predictions.dense.weight"] = torch.randn(config.hidden_size, config.hidden_size)
    torch.save({name: tensor.half() for name, tensor in weights.items()}, folder / "pytorch_model.bin")
    published = {key: value for key, value in config.to_diff_dict().items() if key != "legacy"}
    (folder / "config.json").write_text(json.dumps(published), encoding="utf-8")
    return folder
