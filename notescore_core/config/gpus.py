"""The machine's GPUs, shared out with file locks: two jobs never get the same one, and a lock dies with its job."""

import gc
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from notescore_core.config.cards import Card, inventory
from notescore_core.errors import InputError

# Not TMPDIR, which differs between users and between a scheduler's jobs.
LOCK_FOLDER = Path("/tmp" if os.name == "posix" else tempfile.gettempdir()) / "notescore-gpus"
log = logging.getLogger(__name__)
_claim: Sequence[Card] | None = None  # empty while a job keeps to the CPU


def gpu_count() -> int:
    return len(inventory().usable)


def own_cards() -> Sequence[Card]:
    """Those that this process has claimed or, outside a claim, all that are usable.

    Whatever is about to run PyTorch asks here first. Where no card is usable this hides them all, since even an
    optimizer on the CPU starts CUDA if it sees one.
    """
    usable, unused = inventory()
    if unused and not usable:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    return usable if _claim is None else _claim


@contextmanager
def claim_gpus(count: int, among: Sequence[Card] | None = None) -> Iterator[None]:
    """Waits for `count` free cards, and makes the first this process's device. With none to choose from, the CPU."""
    global _claim
    usable = own_cards()
    cards = usable if among is None else among
    if _claim is not None or not usable:
        yield
        return
    if cards and count > len(cards):
        raise InputError(
            f"zero.processes is {count}, and this machine has {len(cards)} GPUs for the job. Set it to at most that."
        )
    with ExitStack() as held:
        claim = _wait_for(count, cards, held) if cards else []
        if claim:
            held.enter_context(_on_device(claim[0]))
        _claim = claim
        try:
            yield
        finally:
            _claim = None


@contextmanager
def spare_card(among: Sequence[Card]) -> Iterator[Card | None]:
    """One that this process has claimed, or else a free one for the length of the block. It never waits."""
    with ExitStack() as locks:
        cards = _lock_free(1, among, locks) if _claim is None else [card for card in _claim if card in among]
        yield next(iter(cards), None)


def claimed_environment() -> dict[str, str]:
    """The variables under which a child process sees the claimed GPUs and no others."""
    if _claim is None:
        return {}
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [visible.split(",")[card.index] if visible else str(card.index) for card in _claim]
    return {"CUDA_VISIBLE_DEVICES": ",".join(names) or "-1"}


def free_memory() -> None:
    """The next job on this GPU may be another process."""
    import torch

    gc.collect()
    with suppress(RuntimeError):  # after a fault CUDA repeats it at every call, which would hide the first
        torch.cuda.empty_cache()


def _wait_for(count: int, cards: Sequence[Card], locks: ExitStack) -> list[Card]:
    if not (claim := _lock_free(count, cards, locks)):
        log.warning("Waiting for %d of this machine's GPUs: other notescore jobs hold them.", count)
    while not claim:
        time.sleep(1)
        claim = _lock_free(count, cards, locks)
    return claim


def _lock_free(count: int, cards: Sequence[Card], locks: ExitStack) -> list[Card]:
    """All `count` or none, so that two jobs can't each hold half of what the other waits for."""
    with suppress(FileExistsError):
        LOCK_FOLDER.mkdir()
        LOCK_FOLDER.chmod(0o777)  # every user's jobs take part
    claim = []
    for card in cards:
        with suppress(Timeout):
            locks.enter_context(FileLock(LOCK_FOLDER / f"{card.uuid}.lock", timeout=0, mode=0o666, thread_local=False))
            claim.append(card)
        if len(claim) == count:
            return claim
    locks.close()
    return []


@contextmanager
def _on_device(card: Card) -> Iterator[None]:
    import torch

    if not torch.cuda.is_available():
        raise InputError(
            f"PyTorch {torch.__version__} can't use {card}. Update the NVIDIA driver, "
            "or set CUDA_VISIBLE_DEVICES=-1 to work on the CPU."
        )
    torch.cuda.set_device(card.index)
    try:
        yield
    finally:
        free_memory()
