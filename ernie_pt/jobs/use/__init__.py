"""The jobs that run a trained model on text."""
