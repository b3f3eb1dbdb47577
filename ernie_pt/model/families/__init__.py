"""The model families of transformers and PaddleNLP, one module each. `table.py` lists them."""
