"""Stores what a released notescore leaves on disk, so that later versions can be tested against it.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/released/make.py tests/released/COMMIT.tar.xz

The exam is the demo's synthetic one, the encoder has random weights, and this script makes the decisions.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from urllib.request import Request, urlopen

import torch
from transformers import BertConfig, BertModel, BertTokenizer

from notescore_core.demo.writer import write_demo_exam

PLACE = Path("/tmp/school")  # the home records its own path
NOTESCORE = [sys.executable, "-m", "notescore_pipeline"]
SETTINGS = ["encoder=encoder", "max_tokens=256", "train.epochs=12", "train.learning_rate=0.01", "pseudo.shard_notes=10"]


def write_encoder(folder, text):
    words = sorted(set(re.findall(r"\w+|\S", text.lower())))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(pieces), max_position_embeddings=256, **shape)).save_pretrained(folder)
    BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}).save_pretrained(folder)


def notescore(*arguments):
    subprocess.run([*NOTESCORE, *arguments], check=True)


def decide(notes, *arguments):
    """On the review page, decides the waiting items of some notes, and takes the last note's back."""
    command = [*NOTESCORE, "review", "exam", "grades", "--no-browser", "--who", "rater", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        address, _, token = next(line for line in server.stderr if line.startswith("http")).strip().partition("#")

        def call(path, body=None):
            headers = {"X-Token": token, "Content-Type": "application/json"}
            with urlopen(Request(f"{address}api/{path}", body and json.dumps(body).encode(), headers)) as answer:
                return json.load(answer)

        for _ in range(notes):
            view = call("waiting")
            marks = [
                {"feature_key": item["key"], "found": place % 3 > 0, "spans": [[place, place + 9]]}
                for place, item in enumerate(view["items"])
                if item["waiting"]
            ]
            action = call("decide", {"note": view["key"], "marks": marks})["action"]
        call("undo", {"note": view["key"], "action": action})
        server.terminate()


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    # Each MLflow model holds a copy of the release's source, which scoring from a folder does not use.
    return None if Path(member.name).name == "code" else member


def main(archive):
    PLACE.mkdir()
    os.chdir(PLACE)
    os.environ["LOGNAME"] = "lead"
    write_demo_exam(Path("exam"), labelled=36, unlabelled=18)
    write_encoder(Path("encoder"), Path("exam/patient_notes.csv").read_text(encoding="utf-8"))
    notescore("run", "exam", "--recipe", "demo", *(word for setting in SETTINGS for word in ("--set", setting)))
    notescore("promote", "exam", "1", "--force", "--reason", "a test needs a champion")
    notescore("export", "exam", "--out", "model")
    notescore("score", "exam", "--out", "grades")
    decide(4, "--audit", "6")
    decide(5)
    notescore("score", "exam", "--out", "final", "--final", "--reason", "a test needs final grades", "--who", "lead")
    evaluation = subprocess.check_output([*NOTESCORE, "evaluate", "exam", "grades", "--json"])
    Path("evaluation.json").write_bytes(evaluation)
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(Path().iterdir()):
            tar.add(path, filter=anonymous)
    shutil.rmtree(PLACE)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
