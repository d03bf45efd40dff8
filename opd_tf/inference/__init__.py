"""Running a model: tiling, fusion, the choice of model, and scores on held-out frames."""
