"""`opd-tf models`."""

from argparse import Namespace

from opd_tf.cli.console import print_table
from opd_tf.zoo import registry
from opd_tf.zoo.card import Card


def run(args: Namespace) -> None:
    """List the zoo."""
    cards = [Card.read(registry.find(name)) for name in registry.list_models()]
    print_table([("Model", "For", "Terms"), *((c.name, c.description, c.terms) for c in cards)])
