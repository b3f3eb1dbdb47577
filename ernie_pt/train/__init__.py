"""The one training loop. It knows nothing of models or jobs."""
