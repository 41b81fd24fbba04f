"""The parts of gpu_check. Each prints a figure as soon as it has it. On a CPU they are tiny."""

import copy
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from benchmarks import contenders, encoder, training_step
from benchmarks.contenders import DEVICE, ON_GPU, OURS, Contender
from benchmarks.made_up import tiny_config
from benchmarks.shapes import deberta_config
from notescore_core.config.cards import GIB, inventory
from notescore_core.config.gpus import claim_gpus
from notescore_core.model.device import has_bfloat16
from notescore_core.model.encoder import Encoder
from notescore_core.model.packed import Packed, fused, trial

SHAPES = {40: "v3-large", 20: "v3-base", 0: "v3-xsmall"}  # by the GiB that stock transformers needs to train it
HEADS = {"v3-large": (16, 64, True), "MiniLM": (12, 32, False)} if ON_GPU else {"tiny": (1, 16, True)}
LENGTHS = [1, 33, 204, 511, 512] if ON_GPU else [1, 33]
WORST_TOKEN = 0.02  # its relative error in float16, through all layers


def cards() -> None:
    print(", ".join(f"{package} {version(package)}" for package in ("torch", "transformers", "triton")))
    usable, unused = inventory()
    print(*unused, *(f"{card}, sm_{card.capability}" for card in usable), sep="\n")
    _require(bool(usable), "There is no usable GPU, so the other parts run on the CPU at a tiny size.")
    for card in usable:
        seen = torch.cuda.get_device_properties(card.index)
        alike = (seen.name, 10 * seen.major + seen.minor, seen.total_memory)
        _require(alike == (card.name, card.capability, card.memory), f"PyTorch sees {card} as {seen}.")


def kernels() -> None:
    """Every candidate of the first-use trial, and then a whole encoder on the winners."""
    if not ON_GPU:  # the interpreter takes a second for what a GPU does in microseconds
        trial.SCORED_LENGTHS = trial.TRAINED_LENGTHS = (9,)
    modes = {"scoring": (torch.float16, True, 0.0)}
    if has_bfloat16(DEVICE) or not ON_GPU:  # the interpreter has no bfloat16
        modes["training"] = (torch.bfloat16 if ON_GPU else torch.float16, False, 0.1)
    failures = 0
    for shape, (heads, size, relative) in HEADS.items():
        for mode, (dtype, frozen, rate) in modes.items():
            work = trial.Workload(DEVICE, dtype, heads, size, relative, True, frozen, rate)
            for step, outcomes in fused.try_candidates(work).items():
                for name, outcome in outcomes.items():
                    print(f"{shape}, {mode}, {step}, {name}: {outcome.failure or f'{outcome.milliseconds:.3f} ms'}")
                    failures += bool(outcome.failure)
    error = _worst_token_error()
    print(f"The frozen encoder against transformers in float32: {error:.3%} at the worst token")
    _require(not failures, f"{failures} candidates failed.")
    _require(error < WORST_TOKEN, f"The encoder is off by more than {WORST_TOKEN:.0%}.")


def learning() -> None:
    from benchmarks.gpu_learning import LEAST_F1, train_and_score  # only this part needs pydantic

    _require(train_and_score() >= LEAST_F1, f"The model did not learn: its F1 is under {LEAST_F1}.")


def inference() -> None:
    _compare("sequences/s", encoder.rate, limit=lambda config: encoder.rate(config, encoder.products))


def training() -> None:
    def rate(config: Any, contender: Contender) -> float:
        return training_step.measure(config, contender, shuffled=False)[0]

    def limit(config: Any) -> float:
        """The backward pass has two products for each of the forward pass."""
        dtype = torch.bfloat16 if has_bfloat16(DEVICE) else torch.float32
        return encoder.rate(config, encoder.products, dtype) * contenders.NOTE_TOKENS / 3

    _compare("tokens/s", rate, limit)


def _compare(unit: str, rate: Callable[[Any, Contender], float], limit: Callable[[Any], float]) -> None:
    """The compiled peers come last, as they are the likeliest to meet the time limit."""
    config = _config()
    print(f"{config.num_hidden_layers} layers of width {config.hidden_size}")
    peers = sorted(contenders.peers(config).items(), key=lambda peer: "compiled" in peer[0])
    measures = {OURS: partial(rate, config, contenders.ours), encoder.PRODUCTS: partial(limit, config)}
    rates = {}
    for name, figure in contenders.measure_each(measures | {name: partial(rate, config, peer) for name, peer in peers}):
        rates[name] = figure
        print(f"{name}: {figure:,.0f} {unit}" + f"; ours is {rates[OURS] / figure:.2f}x" * (name != OURS))


def _config() -> Any:
    if not ON_GPU:
        return tiny_config()
    memory = torch.cuda.get_device_properties(DEVICE).total_memory / GIB
    return deberta_config(next(shape for least, shape in SHAPES.items() if memory >= least))


@torch.no_grad()
def _worst_token_error() -> float:
    stock, ids = (
        contenders.random_transformer(_config()).eval(),
        np.random.default_rng(0).integers(5, 200, sum(LENGTHS)),
    )
    sequences = torch.tensor(ids, device=DEVICE).split(LENGTHS)
    expected = torch.cat([stock(input_ids=sequence[None]).last_hidden_state[0] for sequence in sequences])
    found = Encoder(copy.deepcopy(stock)).freeze(DEVICE)(Packed(ids, np.zeros_like(ids), np.array(LENGTHS)))
    return float(((found - expected).norm(dim=1) / expected.norm(dim=1)).max())


def _require(holds: bool, failure: str) -> None:
    if not holds:
        sys.exit(failure)


if __name__ == "__main__":
    with claim_gpus(1, [card for card in inventory().usable if card.index == DEVICE.index]):
        {part.__name__: part for part in (cards, kernels, learning, inference, training)}[sys.argv[1]]()
