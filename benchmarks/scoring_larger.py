"""Text to spans on one core with larger encoders of three families, beside stock transformers."""

from benchmarks.results import Result
from benchmarks.scoring import on_one_core

ENCODERS = {
    "sentence-transformers/all-mpnet-base-v2": "all-mpnet-base-v2",
    "FacebookAI/roberta-base": "roberta-base",
    "v3-xsmall": "v3-xsmall shape",
}


def run() -> list[Result]:
    return [row for shape, name in ENCODERS.items() for row in on_one_core(shape, name, 8)]
