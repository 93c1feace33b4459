"""Add entities to a trained model, without changing the embeddings that it has."""
