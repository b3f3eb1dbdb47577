"""The losses of fine-tuning."""
