"""The Dagster lineage, the MLflow registry and the command line, over notescore_core."""

import os

# Notes are student records, so no library may report home. Each reads its switch when first imported.
os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
