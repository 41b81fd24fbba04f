"""The review page's server. It listens on loopback, and answers only the page that was opened with its token."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Flask, Response, request, send_file
from pydantic import BaseModel, ValidationError
from waitress import create_server
from werkzeug.exceptions import Forbidden, HTTPException

from notescore_core.errors import InputError, NotescoreError
from notescore_core.exam.decisions import Mark
from notescore_core.review.desk import Desk

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
SHARED_STYLE = Path(__file__).parents[1] / "reports" / "templates" / "base.css"


class Decide(BaseModel):
    note: str
    marks: list[Mark]


class Undo(BaseModel):
    note: str
    action: str


def create_app(desk: Desk, token: str, files_state: Callable[[], str | None] = lambda: None) -> Flask:
    app = Flask(__name__)
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=1 << 20)  # against DNS rebinding
    _guard(app, token)

    def view(key: str) -> dict[str, Any]:
        return desk.view(key) | {"progress": progress()}

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/base.css")
    def shared_style() -> Response:
        return send_file(SHARED_STYLE)

    @app.get("/api/session")
    def session() -> dict[str, Any]:
        return {"task": desk.queue.task, "who": desk.who, "model": desk.queue.model}

    @app.get("/api/progress")
    def progress() -> dict[str, Any]:
        return {**desk.progress(), "exports": files_state()}

    @app.get("/api/notes/<key>")
    def note(key: str) -> dict[str, Any]:
        return view(key)

    @app.get("/api/waiting")
    def waiting() -> dict[str, Any]:
        return view(desk.next_waiting(request.args.get("after")))

    @app.get("/api/find")
    def find() -> dict[str, Any]:
        return view(desk.find(request.args["query"], request.args.get("after")))

    @app.post("/api/decide")
    def decide() -> dict[str, Any]:
        asked = Decide.model_validate(request.json)
        return {"action": desk.decide(asked.note, asked.marks), "view": view(asked.note)}

    @app.post("/api/undo")
    def undo() -> dict[str, Any]:
        asked = Undo.model_validate(request.json)
        desk.log.undo(asked.action)
        return view(asked.note)

    return app


def _guard(app: Flask, token: str) -> None:
    @app.before_request
    def admit() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            raise Forbidden("Other sites may not use this page.")
        given = request.headers.get("X-Token", "")
        if request.path.startswith("/api/") and not secrets.compare_digest(given.encode(), token.encode()):
            raise Forbidden("Open the whole address that notescore review printed. It changes at every start.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        if request.path.endswith(".js") and response.status_code == 200:
            response.mimetype = "text/javascript"  # Windows' registry may say otherwise, and modules then don't run
        return response

    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(ValidationError, lambda _: ({"error": "That is not a decision."}, 400))
    app.register_error_handler(InputError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(NotescoreError, lambda error: ({"error": str(error)}, 500))


def serve(desk: Desk, port: int, files_state: Callable[[], str | None], ready: Callable[[str], None]) -> None:
    """Gives `ready` the page's address, and serves it until interrupted. Port 0 is any free one."""
    token = secrets.token_urlsafe(24)
    try:
        server = create_server(create_app(desk, token, files_state), host="127.0.0.1", port=port, threads=8)
    except OSError as error:
        raise InputError(
            f"Port {port} can't be used: {error.strerror}. Leave out --port to take a free one."
        ) from error
    ready(f"http://127.0.0.1:{server.effective_port}/#{token}")
    server.run()
