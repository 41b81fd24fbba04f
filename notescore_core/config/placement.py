"""Where a recipe trains: on which cards, in passes of what size, or on the CPU."""

import logging
from contextlib import AbstractContextManager
from functools import cache

from notescore_core.config.cards import GIB, Card, inventory
from notescore_core.config.cpu import free_memory, whole_cores
from notescore_core.config.gpu_memory import room, training_bytes
from notescore_core.config.gpus import claim_gpus, own_cards
from notescore_core.config.hardware import Device
from notescore_core.config.recipe import Recipe
from notescore_core.config.settings import Fit
from notescore_core.config.shape import encoder_shape
from notescore_core.errors import InputError

GPU_SIZED = 200_000_000  # weights in the layers: a base encoder has 85 million, and a large one 300
WORTH_A_PROCESS = 3e12  # tokens times weights: a minute or two, where a process takes 15 seconds to start
WORKER_BYTES, BYTES_A_WEIGHT = 1.4e9, 32  # on a CPU: the libraries, and the weights with all that training adds
MEMORY_SHARE = 0.7  # of what is free, for all workers together
BUSY_PASS = 1024  # tokens. Smaller passes leave a GPU waiting for Python, which costs more than recomputing does


def trains_well(recipe: Recipe) -> bool:
    """Whether a card has bfloat16 and the memory to train the recipe at full speed."""
    device = recipe.device.model_copy(update={"pass_tokens": BUSY_PASS})
    return any(card.has_bfloat16 and _need(recipe, device, card) <= room(card) for card in inventory().usable)


def cards_for(recipe: Recipe) -> list[Card]:
    """Those with room for it. Beside cards with bfloat16, one without would hold up the other folds."""
    fitting = [card for card in inventory().usable if _fits(recipe, card)]
    fast = [card for card in fitting if card.has_bfloat16]
    return fast if len(fast) >= recipe.zero.processes else fitting


def worker_count(recipe: Recipe, tokens: int = 0) -> int:
    """How many folds to work on at once, if each trains on `tokens`. A job that spans machines has them to itself."""
    if recipe.zero.spans_machines:
        return 1
    if recipe.device.workers:
        return recipe.device.workers
    if cards := cards_for(recipe):
        return max(len(cards) // recipe.zero.processes, 1)
    weights = encoder_shape(recipe.encoder).layer_weights
    # A step is too small to keep several cores busy. But folds that share a core gain nothing for their memory.
    fits = recipe.folds * (WORKER_BYTES + BYTES_A_WEIGHT * weights) <= MEMORY_SHARE * free_memory()
    pays = recipe.folds <= whole_cores() and tokens * weights >= WORTH_A_PROCESS
    return recipe.folds if fits and pays and not recipe.zero.stage else 1


def claim_for(recipe: Recipe) -> AbstractContextManager[None]:
    _require_hardware(recipe)
    return claim_gpus(recipe.zero.processes, cards_for(recipe))


def check_hardware(recipe: Recipe) -> None:
    """Before a run: refuses a recipe that this machine would take days over, and says why a GPU goes unused."""
    _require_hardware(recipe)
    for message in _unused(recipe):
        _say_once(message)


def fitted_device(recipe: Recipe, fit: Fit) -> Device:
    """The recipe's settings, or the fastest leaner ones with which this phase fits every claimed card."""
    if recipe.zero.spans_machines:
        return recipe.device
    *faster, leanest = _ever_leaner(recipe)
    for device in faster:
        if all(training_bytes(recipe, fit, device, card.has_bfloat16) <= room(card) for card in own_cards()):
            return device
    return leanest


def _ever_leaner(recipe: Recipe) -> list[Device]:
    most, recomputes = recipe.device.pass_tokens, recipe.device.activation_checkpointing
    halves = [most >> shift for shift in range(most.bit_length())]
    return [
        recipe.device.model_copy(update={"pass_tokens": tokens, "activation_checkpointing": recompute})
        for recompute, least in ((recomputes, BUSY_PASS), (True, recipe.max_tokens))
        for tokens in halves
        if tokens >= min(least, most)
    ]


def _need(recipe: Recipe, device: Device, card: Card) -> float:
    phases = [recipe.train, recipe.mlm] if recipe.mlm.epochs else [recipe.train]
    return max(training_bytes(recipe, fit, device, card.has_bfloat16) for fit in phases)


def _least_need(recipe: Recipe, card: Card) -> float:
    return _need(recipe, _ever_leaner(recipe)[-1], card)


def _fits(recipe: Recipe, card: Card) -> bool:
    """A job that spans machines is taken on trust: only this one's cards are known."""
    return recipe.zero.spans_machines or _least_need(recipe, card) <= room(card)


def _unused(recipe: Recipe) -> list[str]:
    def reason(card: Card) -> str:
        if _fits(recipe, card):
            return "it has no bfloat16, and would hold up the faster cards"
        need = f"`{recipe.name}` needs {_least_need(recipe, card) / GIB:.1f} GiB"
        return f"{need}, and it has {max(room(card), 0) / GIB:.1f} beside CUDA's own needs"

    (usable, unused), chosen = inventory(), cards_for(recipe)
    return [*unused, *(f"{card} is not used: {reason(card)}." for card in usable if card not in chosen)]


def _require_hardware(recipe: Recipe) -> None:
    if recipe.device.allow_cpu or encoder_shape(recipe.encoder).layer_weights < GPU_SIZED or cards_for(recipe):
        return
    offload = "--set zero.stage=2 --set zero.offload=true to need less GPU memory, " if inventory().usable else ""
    causes = " ".join(_unused(recipe)) or "This machine has no NVIDIA GPU that is visible."
    raise InputError(
        f"The recipe `{recipe.name}` trains {recipe.encoder}, which can take days without a GPU. {causes} "
        f"Use --recipe small, {offload}or --set device.allow_cpu=true to train it on the CPU."
    )


@cache
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
