"""Links between Dagster's pages and MLflow's. They name no port, so they outlast a change of ports: `ui` redirects."""

LINK_PREFIX = "/notescore/"


def dagster_run_link(run_id: str) -> str:
    return f"{LINK_PREFIX}Dagster/runs/{run_id}"


def mlflow_run_link(experiment_id: str, run_id: str) -> str:
    return f"{LINK_PREFIX}MLflow/#/experiments/{experiment_id}/runs/{run_id}"
