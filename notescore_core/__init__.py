"""Scores patient notes against a rubric. A plain library: no Dagster, no MLflow."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from notescore_core.scoring.scorer import Scorer

__all__ = ["Scorer"]

# Notes are student records, so no library may report home. Each reads its switch when first imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # Imported on demand, so that the model and training packages load without polars.
    if name == "Scorer":
        from notescore_core.scoring.scorer import Scorer

        return Scorer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
