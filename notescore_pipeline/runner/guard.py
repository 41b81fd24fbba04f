"""Lets only the owner through to Dagster and MLflow, which have no login of their own."""

import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from notescore_pipeline.registry.cross_links import LINK_PREFIX

REFUSAL = "This page is private. Open the link that `notescore ui` printed when it started."


@dataclass(frozen=True)
class Access:
    token: str
    ports: dict[str, int]  # by server

    @property
    def cookie(self) -> str:
        """A browser sends it to both ports, so one click opens both. Another exam's has another name."""
        return f"notescore-{min(self.ports.values())}"

    def accepts(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(), self.token.encode())


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app if scope["type"] == "lifespan" else self._route(HTTPConnection(scope))
        await answer(scope, receive, send)

    def _route(self, request: HTTPConnection) -> ASGIApp:
        access, url, is_http = self.access, request.url, request.scope["type"] == "http"
        if is_http and access.accepts(request.query_params.get("token", "")):
            welcome = RedirectResponse(str(url.remove_query_params("token")))
            welcome.set_cookie(access.cookie, access.token, httponly=True)
            return welcome
        if not self._is_owner(request):
            return PlainTextResponse(REFUSAL, 403) if is_http else WebSocketClose()
        server, _, path = url.path.removeprefix(LINK_PREFIX).partition("/")
        if is_http and server in access.ports:
            return RedirectResponse(str(url.replace(port=access.ports[server], path=f"/{path}")))
        return self.app

    def _is_owner(self, request: HTTPConnection) -> bool:
        # The browser also adds the cookie to the requests of a page that someone else serves on another port.
        origin = request.headers.get("origin")
        if origin and urlsplit(origin).netloc != request.headers.get("host"):
            return False
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        return self.access.accepts(request.cookies.get(self.access.cookie, "")) or self.access.accepts(bearer)
