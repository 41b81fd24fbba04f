"""The stages that turn notes into tokens, once each."""

from pathlib import Path

import polars as pl

from notescore_core.errors import InputError
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.store import Output, Summary
from notescore_core.model.source import encoder_folder
from notescore_core.model.token_table import from_table, to_table, tokenize_notes
from notescore_core.model.tokens import NoteTokenizer, TokenizedNote
from notescore_core.parquet import read_table


def tokenizer(plan: Plan) -> None:
    """Also proves that the encoder loads and takes max_tokens, before anything is trained or stored for it."""

    def make(out: Path) -> Summary:
        from notescore_core.model.encoder import load_encoder

        encoder = load_encoder(plan.recipe.encoder)
        NoteTokenizer.from_encoder(encoder_folder(plan.recipe.encoder)).save(out)
        return {"parameters": sum(weights.numel() for weights in encoder.parameters()), "longest": encoder.longest}

    plan.tokenizer.build(make)
    window, longest = plan.recipe.max_tokens, plan.tokenizer.summary["longest"]
    if window > longest:
        raise InputError(
            f"`max_tokens` is {window}, and {plan.recipe.encoder} takes {longest} tokens at most. "
            "Lower it: longer notes are read in overlapping windows."
        )


def tokenized_notes(plan: Plan) -> None:
    _tokenize(plan, plan.tokenized_notes, plan.labelled)


def unlabelled_shard(plan: Plan, shard: str) -> None:
    _tokenize(plan, plan.unlabelled_shards[shard], plan.shards[shard])


def labelled_notes(plan: Plan, keys: set[str]) -> list[TokenizedNote]:
    return _read(plan.tokenized_notes, plan.labelled.filter(pl.col("note_key").is_in(keys)))


def shard_notes(plan: Plan, shard: str, most: int | None = None) -> list[TokenizedNote]:
    return _read(plan.unlabelled_shards[shard], plan.shards[shard][:most])


def unlabelled_notes(plan: Plan, most_per_shard: int | None = None) -> list[TokenizedNote]:
    return [note for shard in plan.shards for note in shard_notes(plan, shard, most_per_shard)]


def _tokenize(plan: Plan, output: Output, notes: pl.DataFrame) -> None:
    def make(out: Path) -> Summary:
        tokenizer(plan)
        tokenized = tokenize_notes(NoteTokenizer.load(plan.tokenizer.folder), notes)
        to_table(tokenized).write_parquet(out / "tokens.parquet")
        lengths = [len(note.ids) for note in tokenized]
        return {"notes": len(lengths), "tokens": sum(lengths), "longest": max(lengths, default=0)}

    output.build(make)


def _read(output: Output, notes: pl.DataFrame) -> list[TokenizedNote]:
    table = read_table(output / "tokens.parquet").join(notes, on="note_key", how="semi", maintain_order="left")
    return from_table(table, notes)
