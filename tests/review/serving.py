"""The review server as raters meet it: in this process, or as the real command."""

import re
import socket
import subprocess
import sys
from contextlib import contextmanager

from notescore_core.review.server import create_app
from notescore_core.review.sitting import Sitting


def answer(item, found, spans=None, comment=None):
    return {"feature_key": item["key"], "seen": item["seen"], "found": found, "spans": spans, "comment": comment}


class Rater:
    """Makes the page's calls."""

    def __init__(self, client, token):
        self.client, self.headers = client, {"X-Token": token}

    def get(self, path):
        return self.client.get(f"/api/{path}", headers=self.headers).json

    def post(self, path, **body):
        return self.client.post(f"/api/{path}", json=body, headers=self.headers)

    def open(self, exam, pn_num):
        return self.get(f"notes/{exam.notes.filter(pn_num=pn_num)['note_key'].item()}")

    def decide(self, view, index, *mark):
        return self.post("decide", note=view["key"], marks=[answer(view["items"][index], *mark)])

    def find(self, query):
        return [match["label"].split()[1] for match in self.post("find", query=query).json["matches"]]

    def finish(self, found):
        """Decides all that waits as `found(view, item)` says, and returns those pairs."""
        pairs = []
        while (view := self.get("waiting"))["progress"]["waiting"]:
            waiting = [item for item in view["items"] if item["waiting"]]
            marks = [answer(item, found(view, item)) for item in waiting]
            assert self.post("decide", note=view["key"], marks=marks).status_code == 200
            pairs += [(view["key"], item["key"]) for item in waiting]
        return pairs


def raters(queue, log, *names, by="case"):
    app = create_app(Sitting(lambda: queue, log, names, by), {name: f"{name}'s token" for name in names})
    return [Rater(app.test_client(), f"{name}'s token") for name in names]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def reviewing(*arguments, names=()):
    """Yields the server's process and a link for each rater."""
    people = [part for name in names for part in ("--rater", name)] or ["--who", "marker"]
    command = [sys.executable, "-m", "notescore_pipeline", "review", *map(str, arguments), "--no-browser", *people]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            links = (link[0] for line in server.stderr if (link := re.search(r"https?://\S+#\S+", line)))
            yield server, [next(links) for _ in names or ["marker"]]
        finally:
            server.kill()
