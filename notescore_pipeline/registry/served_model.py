"""What MLflow runs. A copy lies in each model's folder, where it may import notescore_core but not this package."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from notescore_core.errors import InputError
from notescore_core.scoring.scorer import Scorer

# Of one HTTP request, so that no client holds up the others for long. A call from Python may be of any size.
MAX_NOTES = 256
MAX_CHARACTERS = 250_000


class ServedScorer(PythonModel):
    def load_context(self, context: Any) -> None:
        self.scorer = Scorer.load(Path(__file__).parent, runtime="cpu")

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        try:
            if os.environ.get("_MLFLOW_IS_IN_SERVING_ENVIRONMENT") == "true":
                _check_request(model_input)
            items = self.scorer.score(model_input)
            return items.fillna({"reason": ""})  # the server would write NaN, which is not JSON
        except InputError as error:
            # MLflow's server hides the message of any other exception.
            raise MlflowException.invalid_parameter_value(str(error)) from None


def _check_request(notes: pd.DataFrame) -> None:
    characters = sum(len(str(text)) for text in notes["pn_history"])
    if len(notes) > MAX_NOTES or characters > MAX_CHARACTERS:
        raise InputError(
            f"The request is too large: {len(notes):,} notes and {characters:,} characters. "
            f"Send at most {MAX_NOTES} notes and {MAX_CHARACTERS:,} characters at a time."
        )
    for column in notes.columns:
        for row, value in enumerate(notes[column], 1):
            # By now an id such as 1.10 has become 1.1, which may be another note's.
            if isinstance(value, list | dict | bool) or (isinstance(value, float) and value % 1 > 0):
                raise InputError(
                    f"Note {row} of the request: {column} is a {type(value).__name__}. Send a JSON string."
                )


set_model(ServedScorer())
