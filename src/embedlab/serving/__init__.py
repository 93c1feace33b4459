"""Graph models and taggers as MLflow models."""
