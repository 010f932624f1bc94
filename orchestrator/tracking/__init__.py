"""MLflow as a view of the workspace. Only the driver writes to it."""
