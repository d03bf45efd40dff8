"""Architectures, written in `keras.ops` only."""

from typing import Any

from opd_tf.errors import InputError
from opd_tf.networks.base import Network
from opd_tf.networks.fast import FastNet
from opd_tf.networks.patterns import PatternNet
from opd_tf.networks.unet import PaperUNet

NETWORKS: dict[str, type[Network]] = {"fast": FastNet, "unet": PaperUNet, "patterns": PatternNet}


def build_network(name: str = "fast", **settings: Any) -> Network:
    """Make an untrained network, for example `build_network("fast", widths=(32, 48, 64))`."""
    if name not in NETWORKS:
        raise InputError(f"The network must be one of {', '.join(NETWORKS)}. Received: {name!r}")
    try:
        network = NETWORKS[name](**settings)
    except (TypeError, ValueError) as error:
        raise InputError(f"Bad settings for the {name} network: {error}") from error
    network.build()
    return network


__all__ = ["NETWORKS", "FastNet", "Network", "PaperUNet", "PatternNet", "build_network"]
