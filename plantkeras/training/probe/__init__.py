"""Training with a frozen backbone, on cached embeddings."""
