"""The task types: one module for each, and the table that names them."""
