"""What the jobs that open a trained model share."""
