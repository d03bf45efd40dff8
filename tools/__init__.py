"""Benchmarks, and the script that rebuilds the zoo."""
