"""What only fine-tuning needs: its files, their soft labels, and the stream that mixes the tasks."""
