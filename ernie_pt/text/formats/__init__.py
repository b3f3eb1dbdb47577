"""The formats of records, with one module for each."""
