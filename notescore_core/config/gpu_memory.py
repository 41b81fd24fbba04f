"""How much of a card's memory a job takes. Computed, and meant to err on the high side."""

from notescore_core.config.cards import GIB, Card
from notescore_core.config.hardware import Device
from notescore_core.config.recipe import Recipe
from notescore_core.config.settings import Fit, Mlm
from notescore_core.config.shape import Shape, encoder_shape

CUDA_BYTES = 0.75 * GIB  # its context, kernels and workspaces
USABLE_SHARE = 0.9  # the allocator leaves gaps, and the card may drive a screen
KEPT_VALUES = 29  # for each token, layer and hidden unit, with the attention weights that PyTorch's path keeps
SCORING_BYTES = 128  # for each token and hidden unit of a batch, in the one layer that is running


def room(card: Card) -> float:
    return USABLE_SHARE * card.memory - CUDA_BYTES


def training_bytes(recipe: Recipe, fit: Fit, device: Device, has_bfloat16: bool) -> float:
    """One rank's peak in one phase of the recipe, for a job on one machine."""
    shape, zero = encoder_shape(recipe.encoder), recipe.zero
    value = 2 if device.precision == "bf16" or (device.precision == "auto" and has_bfloat16) else 4
    trained = shape.weights if fit.train_embeddings else shape.layer_weights
    optimizer = (12 if fit.averages else 8) * trained
    if zero.stage == 0:  # float32 throughout, and autocast's copy of the weights
        state: float = (6 if value == 2 else 4) * shape.weights + 4 * trained + optimizer
    else:
        ranks = zero.processes
        split = 0 if zero.offload else 1 / ranks
        state = value * shape.weights / (ranks if zero.stage == 3 else 1)
        state += value * trained * (split if zero.stage >= 2 else 1) + (4 * trained + optimizer) * split

    layer = KEPT_VALUES * value * shape.width
    token: float = layer + 4 * shape.width * shape.layers if device.activation_checkpointing else layer * shape.layers
    if isinstance(fit, Mlm):
        token += 12 * fit.mask * shape.words  # the logits, their softmax and its gradient
    arriving_gradient = 4 * shape.word_weights if fit.train_embeddings else 0
    return state + arriving_gradient + token * _pass_tokens(fit, device)


def scoring_tokens(shape: Shape, card: Card) -> int:
    """The most tokens that a batch can have on this card, beside the weights."""
    return int((room(card) - 4 * shape.weights) / (SCORING_BYTES * shape.width))


def _pass_tokens(fit: Fit, device: Device) -> float:
    """A step is cut into equal passes."""
    return fit.batch_tokens / -(-fit.batch_tokens // device.pass_tokens)
