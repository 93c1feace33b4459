"""What the fields share. Nothing here knows of graphs, corpora, MLflow or DVC."""
