"""What each stage of a recipe trains on, and for how long. Nothing here needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil, sqrt
from typing import Literal

import numpy as np

from notescore_core.config.recipe import Recipe
from notescore_core.config.settings import Fit, Mlm, Train
from notescore_core.exam.identity import Feature
from notescore_core.model.tokens import TokenizedNote
from notescore_core.training.examples import Example

Head = Literal["pair", "checklist"]

MOST_EPOCHS = 100
EPOCH_SCALE = 4500  # over the root of an epoch's tokens: 23 epochs for 200 notes, 10 for 1,000, 4 for 10,000
MOST_REPEATS = 8
WORDING_TOKENS = 12  # about what an item and the special tokens add to a note


@dataclass(frozen=True, eq=False)
class Phase:
    """One run of the training loop."""

    name: str
    fit: Mlm | Train
    head: Literal["mlm", "pair", "checklist"]
    epoch_tokens: int
    features: Sequence[Feature] = ()
    notes: Sequence[TokenizedNote] = ()  # what MLM reads
    examples: Sequence[Example] = ()
    pseudo: Sequence[Example] = ()
    repeats: np.ndarray = field(default_factory=lambda: np.ones(0))  # how often an epoch shows each of `examples`

    @property
    def tokens(self) -> int:
        return _tokens(self.fit, self.epoch_tokens)

    @property
    def epochs(self) -> int:
        return max(1, ceil(self.tokens / max(self.epoch_tokens, 1)))

    @property
    def allowance(self) -> int | None:
        """The tokens of one epoch; None where it is a whole pass. Spliced notes may be longer than the plan's."""
        spliced = isinstance(self.fit, Train) and self.fit.splice
        return ceil(self.tokens / self.epochs) if spliced or self.tokens == self.fit.token_budget else None

    @property
    def shown(self) -> list[tuple[Example, float]]:
        """Every example, with how often an epoch shows it."""
        return [*zip(self.examples, self.repeats.tolist(), strict=True), *((example, 1.0) for example in self.pseudo)]

    def lasting(self, tokens: int) -> "Phase":
        length = {"epochs": ceil(tokens / max(self.epoch_tokens, 1)), "token_budget": tokens}
        return replace(self, fit=self.fit.model_copy(update=length))

    def trained_on(self) -> tuple[list[str], list[str]]:
        """The keys of the notes whose marks, and of those whose pseudo labels, this phase may read."""
        return [example.note.key for example in self.examples], [example.note.key for example in self.pseudo]


def adaptation(recipe: Recipe, notes: Sequence[TokenizedNote]) -> Phase:
    notes = [note for note in notes if len(note.ids)]
    return Phase("mlm", recipe.mlm, "mlm", sum(len(note.ids) for note in notes), notes=notes)


def supervised(
    recipe: Recipe, features: Sequence[Feature], examples: Sequence[Example], head: Head | None = None
) -> list[Phase]:
    return [_span_phase("labels", recipe.train, head or recipe.head, features, examples)]


def refinement(
    recipe: Recipe, features: Sequence[Feature], examples: Sequence[Example], pseudo: Sequence[Example], seed: int
) -> list[Phase]:
    """Pseudo labels mixed with the true ones or, in the published method, followed by them."""
    fit, share = _pseudo_fit(recipe), recipe.pseudo.labelled_share
    pseudo = _sample_pairs(pseudo, recipe.pseudo.share, np.random.default_rng(seed))
    if share:
        mixed = _span_phase("pseudo", fit, recipe.head, features, examples, pseudo, share, recipe.train.epochs)
        if not recipe.pseudo.as_long_as_marks:
            return [mixed]
        (alone,) = supervised(recipe, features, examples)
        return [mixed.lasting(alone.tokens)]
    first = [_span_phase("pseudo", fit, recipe.head, features, [], pseudo, 0, recipe.train.epochs)] if pseudo else []
    return first + supervised(recipe, features, examples)


def planned_tokens(
    recipe: Recipe,
    stage: Literal["mlm", "supervised", "refinement"],
    labelled_tokens: int,
    unlabelled_tokens: int,
    features_per_note: float,
) -> int:
    """About how many tokens one model trains on in a stage (in one round of refinement), from the notes' sizes."""
    if stage == "mlm":
        return _tokens(recipe.mlm, unlabelled_tokens)
    passes = features_per_note if recipe.head == "pair" else 1
    labelled = round(labelled_tokens * passes)
    if stage == "supervised" or recipe.pseudo.as_long_as_marks:
        return _tokens(recipe.train, labelled)
    pseudo, share = round(unlabelled_tokens * passes * recipe.pseudo.share), recipe.pseudo.labelled_share
    epoch_tokens = pseudo + (round(labelled * _boost(labelled, pseudo, share)) if share else 0)
    mixed = _tokens(_at_most(_pseudo_fit(recipe), epoch_tokens, recipe.train.epochs), epoch_tokens)
    return mixed if share else mixed + _tokens(recipe.train, labelled)


def _span_phase(
    name: str,
    fit: Train,
    head: Head,
    features: Sequence[Feature],
    examples: Sequence[Example],
    pseudo: Sequence[Example] = (),
    labelled_share: float = 0,
    most_epochs: int | None = None,
) -> Phase:
    repeats = _balance(examples, len(features)) if fit.balance else np.ones(len(examples))
    labelled = float(repeats @ _sizes(examples, head, fit))
    unlabelled = sum(_sizes(pseudo, head, fit))
    boost = _boost(labelled, unlabelled, labelled_share)
    epoch_tokens = round(labelled * boost + unlabelled)
    fit = _at_most(fit, epoch_tokens, most_epochs)
    return Phase(name, fit, head, epoch_tokens, features, examples=examples, pseudo=pseudo, repeats=repeats * boost)


def _epochs(fit: Fit, epoch_tokens: int) -> int:
    if fit.epochs is not None:
        return fit.epochs
    return min(MOST_EPOCHS, ceil(EPOCH_SCALE / sqrt(max(epoch_tokens, 1))))


def _tokens(fit: Fit, epoch_tokens: int) -> int:
    whole = _epochs(fit, epoch_tokens) * epoch_tokens
    return min(whole, fit.token_budget or whole)


def _at_most(fit: Train, epoch_tokens: int, epochs: int | None) -> Train:
    """Whoever asks for few epochs on the marks wants a short run, so an automatic schedule stays within them."""
    if fit.epochs is not None or epochs is None:
        return fit
    return fit.model_copy(update={"epochs": min(epochs, _epochs(fit, epoch_tokens))})


def _pseudo_fit(recipe: Recipe) -> Train:
    return recipe.train.model_copy(update={"epochs": recipe.pseudo.epochs, "token_budget": recipe.pseudo.token_budget})


def _sizes(examples: Sequence[Example], head: Head, fit: Train) -> list[int]:
    """The encoder tokens that each example costs."""
    if head == "checklist":
        return [len(example.note.ids) for example in examples]
    sizes = []
    for example in examples:
        known, present = int(example.known.sum()), int(example.present.sum())
        sizes.append((len(example.note.ids) + WORDING_TOKENS) * min(known, present + (fit.most_absent or known)))
    return sizes


def _boost(labelled: float, unlabelled: float, share: float) -> float:
    """How often to repeat the marked notes, so that they make up at least `share` of an epoch."""
    return max(1, share / (1 - share) * unlabelled / max(labelled, 1))


def _balance(examples: Sequence[Example], features: int) -> np.ndarray:
    """Repeats a note with a mark on an item that few others have, as in a new case or a newly added rubric item."""
    labelled = [example.features[example.known] for example in examples]
    counts = np.bincount(np.concatenate([np.zeros(0, int), *labelled]), minlength=features)
    rarest = np.array([counts[known].min(initial=counts.max()) for known in labelled])
    return np.minimum(np.sqrt(counts.max() / rarest), MOST_REPEATS)


def _sample_pairs(examples: Sequence[Example], share: float, rng: np.random.Generator) -> Sequence[Example]:
    if share == 1:
        return examples
    sampled = (
        replace(example, targets=np.where(rng.random(len(example.features)) < share, example.targets, np.nan))
        for example in examples
    )
    return [example for example in sampled if example.known.any()]
