"""The review page's server. It listens on loopback, and answers only pages that were opened with a rater's link."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, g, request, send_file
from pydantic import BaseModel, Field, ValidationError
from waitress import create_server
from werkzeug.exceptions import Forbidden, HTTPException

from notescore_core.errors import InputError, NotescoreError
from notescore_core.exam.decisions import Mark
from notescore_core.review.desk import ChangedError, Desk
from notescore_core.review.questions import Questions
from notescore_core.review.sitting import Sitting

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
SHARED_STYLE = Path(__file__).parents[1] / "reports" / "templates" / "base.css"
RECENT, MATCHES = 50, 50  # listed at most
Json = dict[str, Any]


class Given(BaseModel):
    found: bool
    spans: list[tuple[int, int]] | None
    comment: str | None = Field(None, max_length=2000)

    def on(self, item: str) -> Mark:
        return Mark(item, self.found, self.spans, self.comment)


class SeenMark(Given):
    feature_key: str
    seen: str  # as the item's view gave it


class MemberMark(Given):
    note: str


class Ask(BaseModel):
    stay_on: str | None = None  # an item's key
    passing: bool = False


class Answer(Ask):
    item: str
    blind: bool
    marks: list[MemberMark] = Field(min_length=1)


class Decide(BaseModel):
    note: str
    marks: list[SeenMark] = Field(min_length=1)


class Find(BaseModel):
    query: str = Field(max_length=200)


class Undo(BaseModel):
    note: str | None = None  # to be shown afterwards
    action: str


def create_app(
    sitting: Sitting,
    tokens: dict[str, str],
    files_state: Callable[[], str | None] = lambda: None,
    url: str | None = None,
) -> Flask:
    """`tokens` has one for each rater. `url` is the address of a proxy in front of the server."""
    app, turn = Flask(__name__), threading.Lock()
    app.config["MAX_CONTENT_LENGTH"] = 1 << 20
    _guard(app, tokens, url)

    @contextmanager
    def at_desk() -> Iterator[Desk]:
        with turn:
            yield sitting.desk(g.who)

    def standing(desk: Desk) -> Json:
        team = {who: each.waiting for who, each in sitting.desks.items()}
        session: Json = {"task": desk.queue.task, "who": desk.who, "model": desk.queue.model, "notice": sitting.notice}
        session["figures"] = sitting.questions and sitting.questions.standing._asdict()
        return session | {"asked": desk.asked, "waiting": desk.waiting, "team": team, "exports": files_state()}

    def around(desk: Desk) -> Json:
        return {"progress": standing(desk), "last": next(iter(desk.recent(1)), None)}

    def view(desk: Desk, key: str) -> Json:
        return desk.view(key) | around(desk)

    def questions() -> Questions:
        if not sitting.questions:
            raise ChangedError("The server has been started for another task. Reload the page.")
        return sitting.questions

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/base.css")
    def shared_style() -> Response:
        return send_file(SHARED_STYLE)

    @app.get("/api/progress")
    def progress() -> Json:
        with at_desk() as desk:
            return standing(desk)

    @app.get("/api/notes/<key>")
    def note(key: str) -> Json:
        with at_desk() as desk:
            return view(desk, key)

    @app.get("/api/waiting")
    def waiting() -> Json:
        with at_desk() as desk:
            return view(desk, desk.next_waiting(request.args.get("after")))

    @app.get("/api/recent")
    def recent() -> Json:
        with at_desk() as desk:
            return {"recent": desk.recent(RECENT)}

    @app.post("/api/find")  # not a GET, whose address would put students' names in the proxy's log
    def find() -> Json:
        asked = Find.model_validate(request.json)
        with at_desk():
            matches = sitting.search.find(asked.query)
        return {"matches": matches[:MATCHES], "count": len(matches)}

    @app.post("/api/decide")
    def decide() -> Json:
        asked = Decide.model_validate(request.json)
        marks = [mark.on(mark.feature_key) for mark in asked.marks]
        with at_desk() as desk:
            action = desk.decide(asked.note, marks, {mark.feature_key: mark.seen for mark in asked.marks})
            return {"action": action, "view": view(desk, asked.note)}

    @app.post("/api/question")  # not a GET, for it sets pairs aside for this rater
    def question() -> Json:
        asked = Ask.model_validate(request.json)
        with at_desk() as desk:
            return questions().ask(desk, asked.stay_on, asked.passing) | around(desk)

    @app.post("/api/answer")
    def answer() -> Json:
        asked = Answer.model_validate(request.json)
        with at_desk() as desk:
            action = questions().answer(desk, [(mark.note, mark.on(asked.item)) for mark in asked.marks], asked.blind)
            return {"action": action, "view": questions().ask(desk, asked.stay_on, asked.passing) | around(desk)}

    @app.post("/api/undo")
    def undo() -> Json:
        asked = Undo.model_validate(request.json)
        with at_desk() as desk:
            desk.undo(asked.action)
            return view(desk, asked.note) if asked.note else {}

    return app


def _guard(app: Flask, tokens: dict[str, str], url: str | None) -> None:
    proxy = urlsplit(url or "")
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost", *filter(None, [proxy.hostname])]  # against DNS rebinding

    @app.before_request
    def admit() -> None:
        if request.origin not in (None, f"http://{request.host}", url and f"https://{proxy.netloc}"):
            raise Forbidden("Other sites may not use this page.")
        given = request.headers.get("X-Token", "").encode()
        g.who = next((who for who, token in tokens.items() if secrets.compare_digest(given, token.encode())), None)
        if request.path.startswith("/api/") and not g.who:
            raise Forbidden("This link is not valid. Open the whole address that notescore review printed for you.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        if request.path.endswith(".js") and response.status_code == 200:
            response.mimetype = "text/javascript"  # Windows' registry may say otherwise, and modules then don't run
        return response

    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(ValidationError, lambda _: ({"error": "The server can't read that request."}, 400))
    app.register_error_handler(ChangedError, lambda error: ({"error": str(error)}, 409))
    app.register_error_handler(InputError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(NotescoreError, lambda error: ({"error": str(error)}, 500))


def serve(app: Flask, port: int, ready: Callable[[str], None]) -> None:
    """Gives `ready` the server's own address, and serves until interrupted. Port 0 is any free one."""
    try:
        server = create_server(app, host="127.0.0.1", port=port, threads=16)
    except OSError as error:
        raise InputError(
            f"Port {port} can't be used: {error.strerror}. Leave out --port to take a free one."
        ) from error
    ready(f"http://127.0.0.1:{server.effective_port}/")
    server.run()
