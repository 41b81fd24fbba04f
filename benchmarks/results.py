"""What a benchmark part returns. Standard library only, like everything that the GPU encoder part imports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """One row of docs/performance.md."""

    work: str  # "Encoder inference, v3-large shape"
    system: str  # "notescore", "transformers, fp16, sorted"
    value: float
    unit: str  # "sequences/s"
    remark: str = ""  # a ratio from the same run and its target: "ours is 2.1x; target 2x"
