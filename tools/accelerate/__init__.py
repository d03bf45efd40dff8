"""Trains a recipe on a GPU through JAX, with the same networks, strategies and data."""
