"""Packs a scorer as an MLflow model that runs where notescore is not installed."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from warnings import catch_warnings

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema

import notescore_core
from notescore_core.lineage.store import share
from notescore_core.model.onnx.session import ONNX_FILE
from notescore_core.scoring.scorer import Scorer

# Never notescore itself: it is not on PyPI, so pip would fetch whatever a stranger has put under that name.
REQUIREMENTS = ("mlflow", "filelock", "numpy", "onnxruntime", "pandas", "polars", "pyarrow", "tokenizers")
WITHOUT_ONNX = ("safetensors", "torch", "transformers")
NOT_FOR_SCORING = ("__pycache__", "demo", "grades", "lineage", "live", "reports", "review", "training")

# Ids may come as numbers or as text, and MLflow would refuse a number for a string column.
INPUTS = Schema(
    [ColSpec(AnyType(), "case_num"), ColSpec("string", "pn_history"), ColSpec(AnyType(), "pn_num", required=False)]
)
OUTPUTS = Schema(
    [
        *(ColSpec("string", name) for name in ("pn_num", "case_num", "feature_num")),
        ColSpec("boolean", "found"),
        *(ColSpec("double", name) for name in ("confidence", "points")),
        *(ColSpec("string", name) for name in ("evidence", "location")),
        ColSpec("boolean", "needs_review"),
        ColSpec("string", "reason"),
    ]
)


def save_mlflow_model(scorer: Scorer, folder: Path) -> None:
    """Makes `folder` an MLflow model and a Scorer folder at once, with links to the scorer's files."""
    # MLflow would otherwise add the pyproject.toml and uv.lock of whatever folder the command was run in.
    os.environ["MLFLOW_UV_AUTO_DETECT"] = "false"
    needed = REQUIREMENTS if (scorer.folder / ONNX_FILE).exists() else REQUIREMENTS + WITHOUT_ONNX
    example = {"pn_num": "1", "case_num": scorer.rubric["case_num"][0], "pn_history": "Made-up note: tired, no fever."}
    with _own_code() as (script, code), catch_warnings(action="ignore", category=DeprecationWarning):
        packed = code.with_name("model")
        mlflow.pyfunc.save_model(
            packed,
            python_model=script,
            code_paths=[str(code)],
            signature=ModelSignature(INPUTS, OUTPUTS),
            input_example=pd.DataFrame([example]),
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needed],  # PyPI has no "+cpu"
        )
        share(scorer.folder, folder)  # not as MLflow artifacts, which it would copy
        shutil.copytree(packed, folder, dirs_exist_ok=True)


@contextmanager
def _own_code() -> Iterator[tuple[Path, Path]]:
    """The served script and the library, under a name of this version's own.

    Python imports a name once, so a second version in a process would otherwise run the first one's code.
    """
    name, path = f"notescore_{uuid.uuid4().hex[:8]}", list(sys.path)
    with tempfile.TemporaryDirectory() as scratch:
        script, code = Path(scratch, "served_model.py"), Path(scratch, name)
        shutil.copyfile(Path(__file__).with_name(script.name), script)
        shutil.copytree(Path(notescore_core.__file__).parent, code, ignore=shutil.ignore_patterns(*NOT_FOR_SCORING))
        for source in Path(scratch).rglob("*.py"):
            source.write_bytes(source.read_bytes().replace(b"notescore_core", name.encode()))
        sys.path.insert(0, scratch)  # saving runs the script
        try:
            yield script, code
        finally:
            sys.path[:] = path
            for module in [module for module in sys.modules if module.startswith(name)]:
                del sys.modules[module]
