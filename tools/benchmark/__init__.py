"""Every published figure: `python -m tools.benchmark --data DIR [CHECK...]`."""
