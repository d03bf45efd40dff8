"""Validates the weights that `train` wrote, and makes a model folder of them, in TensorFlow.

python -m tools.accelerate.save PHOTOS gaussian.npz --recipe gaussian -o zoo/gaussian/2
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from opd_tf.inference.model import Model
from opd_tf.networks import build_network
from opd_tf.training import trainer
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.training.validation import Validation
from opd_tf.zoo.card import Card
from tools.accelerate.result import Result


def model_of(photos: Path, result: Result, plan: Recipe, name: str) -> Model:
    """The model, with a card that says where it was trained."""
    network = build_network(**result.architecture)
    network.set_weights(result.weights)
    sized = load_recipe(plan, network=result.architecture)
    data = trainer.prepare(photos, sized)
    brief = load_recipe(plan.staged()[-1], steps=2000)
    score = Validation(trainer.make_strategy(brief, network), data.validation, brief).score()
    training = {
        "steps": sum(steps for steps, _ in result.taken),
        "minutes": round(sum(seconds for _, seconds in result.taken) / 60, 2),
        "precision": "mixed_bfloat16",
        "device": f"{result.device}, through JAX",
        "validation": {key: round(value, 4) for key, value in asdict(score).items()},
    }
    card = {**trainer.describe(data, sized, None, name), "recipe": plan.model_dump(mode="json")}
    return Model(Card(**card, training=training), network)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("result", type=Path)
    parser.add_argument("--recipe", required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    result, recipe = Result.read(args.result), load_recipe(args.recipe)
    model_of(args.photos, result, recipe, args.result.stem).save(args.output, overwrite=True)
