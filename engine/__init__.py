"""A real model on your functions. Read decoder.py, then generation.py."""
