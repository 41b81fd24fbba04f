"""MLflow: tracking, versions, promotion and the served model."""
