"""Noise models, the tf.data pipeline, strategies, recipes and the trainer."""

from opd_tf.training.baselines import AlignedMean, Bidirectional, Noise2Clean, Noise2Noise
from opd_tf.training.muon import Muon
from opd_tf.training.opd import AlienationLoss, RandomCoupling, SubsetCoupling
from opd_tf.training.patterns import Matching, PairPretraining, Regression
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.training.sources import datasets
from opd_tf.training.strategy import Strategy
from opd_tf.training.trainer import STRATEGIES, load_checkpoint, train

__all__ = [
    "STRATEGIES",
    "AlienationLoss",
    "AlignedMean",
    "Bidirectional",
    "Matching",
    "Muon",
    "Noise2Clean",
    "Noise2Noise",
    "PairPretraining",
    "RandomCoupling",
    "Recipe",
    "Regression",
    "Strategy",
    "SubsetCoupling",
    "datasets",
    "load_checkpoint",
    "load_recipe",
    "train",
]
