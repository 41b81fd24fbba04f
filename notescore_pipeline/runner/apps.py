"""Dagster's and MLflow's web applications, each in a process of its own and behind the guard.

Their own commands can't be used: those listen for every account on the machine.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from notescore_core.exam.home import Home
from notescore_pipeline.launch.lifeline import die_with_parent
from notescore_pipeline.launch.start_up import collect_less
from notescore_pipeline.runner.guard import Access, Guard

HOST = "127.0.0.1"
BACKFILL_SECONDS = 3  # between looks at a backfill: Dagster's 30 would be spent at each of the graph's ten levels


def run_app(name: str, home: Home, access: Access, log: Path) -> None:
    die_with_parent()
    collect_less()
    os.umask(0o077)  # Dagster's code servers take commands on sockets in the shared temporary folder
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)

    def listen(app: ASGIApp, **options: Any) -> None:
        settings = uvicorn.Config(Guard(app, access), HOST, access.ports[name], log_level="warning", **options)
        uvicorn.Server(settings).run()

    APPS[name](home, listen)


def _dagster(home: Home, listen: Callable[..., None]) -> None:
    """What `dagster dev` does, with the daemon's threads beside the web server."""
    from dagster._core.workspace.context import WorkspaceProcessContext
    from dagster._core.workspace.load_target import ModuleTarget
    from dagster._daemon import controller
    from dagster._grpc.server import GrpcServerCommand
    from dagster._utils.log import configure_loggers
    from dagster_webserver.app import create_app_from_workspace_process_context

    from notescore_pipeline.defs.resources import dagster_home, open_instance

    folder = str(dagster_home(home))
    os.environ.update(NOTESCORE_EXAM=str(home.exam_folder), NOTESCORE_HOME=str(home.root), DAGSTER_HOME=folder)
    os.chdir(folder)
    configure_loggers(log_level="WARNING")
    instance, definitions = open_instance(home), ModuleTarget("notescore_pipeline.definitions", None, folder, None)
    # This kind of code server starts again if it dies.
    workspace = WorkspaceProcessContext(instance, definitions, server_command=GrpcServerCommand.CODE_SERVER_START)
    daemons = controller.create_daemons_from_instance(instance)
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = BACKFILL_SECONDS  # it has no setting; the other daemons have theirs
    running = controller.DagsterDaemonController(workspace, daemons)

    async def stop_if_a_daemon_has_died() -> None:
        running.check_daemon_threads()

    listen(create_app_from_workspace_process_context(workspace), callback_notify=stop_if_a_daemon_has_died)


def _mlflow(home: Home, listen: Callable[..., None]) -> None:
    from notescore_pipeline.registry.tracking import Tracker

    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"  # we use nothing that needs it
    from mlflow.server.constants import ARTIFACT_ROOT_ENV_VAR, BACKEND_STORE_URI_ENV_VAR
    from mlflow.server.fastapi_app import create_fastapi_app

    store = Tracker(home).store
    os.environ.update({BACKEND_STORE_URI_ENV_VAR: store.uri, ARTIFACT_ROOT_ENV_VAR: (store.folder / "runs").as_uri()})
    listen(create_fastapi_app())


APPS = {"Dagster": _dagster, "MLflow": _mlflow}
