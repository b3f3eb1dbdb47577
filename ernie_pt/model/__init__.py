"""The encoder, its heads, its starting weights and its file formats."""
