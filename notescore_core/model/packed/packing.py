"""Where a packed batch's sequences lie, in the forms that the layers need. Each is made once a batch, if asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from notescore_core.model.packed import Packed


@dataclass(frozen=True)
class Group:
    """Sequences of similar length as a rectangle."""

    tokens: Tensor  # [sequences, width] indices into the packed tokens; padding repeats a sequence's last token
    real: Tensor  # [sequences, width] False on padding

    def pad(self, packed: Tensor) -> Tensor:
        """From [tokens, ...] to [sequences, width, ...]."""
        return packed.index_select(0, self.tokens.flatten()).unflatten(0, self.tokens.shape)


class Packing:
    def __init__(self, packed: Packed, device: torch.device, fill: float = 0.75) -> None:
        """No sequence of a padded group is shorter than `fill` times the group's longest."""
        self.fill = fill
        self.packed = packed
        self.device = device
        self.lengths: list[int] = packed.lengths.tolist()
        self.longest = max(self.lengths)

    def send(self, array: np.ndarray) -> Tensor:
        """Copy to the device without waiting for the work queued on it."""
        tensor = torch.tensor(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor

    @cached_property
    def _sequence(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.lengths)), self.packed.lengths)

    @cached_property
    def _position(self) -> np.ndarray:
        return np.arange(len(self.packed.ids)) - self.packed.starts[self._sequence]

    @cached_property
    def positions(self) -> Tensor:
        """Each token's place in its sequence."""
        return self.send(self._position)

    @cached_property
    def bounds(self) -> Tensor:
        """Sequence s is tokens bounds[s]:bounds[s + 1]."""
        return self.send(np.append(self.packed.starts, len(self.packed.ids)).astype(np.int32))

    def spaced(self, gap: int) -> Tensor:
        """Each token's place if `gap` empty places lay between sequences."""
        return self.send(np.arange(len(self.packed.ids)) + gap * self._sequence)

    @cached_property
    def _members(self) -> list[np.ndarray]:
        lengths = self.packed.lengths
        left, members = np.argsort(-lengths, kind="stable"), []
        while len(left):
            similar = lengths[left] >= self.fill * lengths[left[0]]
            members.append(left[similar])
            left = left[~similar]
        return members

    @cached_property
    def groups(self) -> list[Group]:
        groups = []
        for members in self._members:
            lengths = self.packed.lengths[members, None]
            columns = np.arange(lengths.max())
            tokens = self.packed.starts[members, None] + np.minimum(columns, lengths - 1)
            groups.append(Group(self.send(tokens), self.send(columns < lengths)))
        return groups

    @cached_property
    def _padded_places(self) -> Tensor:
        starts, end = np.empty_like(self.packed.lengths), 0
        for members in self._members:
            width = self.packed.lengths[members].max()
            starts[members] = end + width * np.arange(len(members))
            end += width * len(members)
        return self.send(starts[self._sequence] + self._position)

    def unpad(self, outputs: list[Tensor]) -> Tensor:
        """From one [sequences, width, ...] tensor a group back to [tokens, ...]."""
        return torch.cat([output.flatten(0, 1) for output in outputs]).index_select(0, self._padded_places)
