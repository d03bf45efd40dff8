"""Searches for a recipe with KerasTuner, scored on held-out frames."""

from opd_tf.tuning.cost import multiply_adds
from opd_tf.tuning.hypermodel import DenoiserHyperModel
from opd_tf.tuning.results import Search, Trial
from opd_tf.tuning.search import tune

__all__ = ["DenoiserHyperModel", "Search", "Trial", "multiply_adds", "tune"]
