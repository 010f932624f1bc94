"""One trial, from its spec to its weights. Nothing here needs Ray, MLflow or a workspace."""
