"""Trains CAREamics, and denoises with its weights from five moments of the run.

It runs in the peers' Python, in a folder with `scenes.npy` and `test.npy`, and takes the method
(`n2n` or `n2v`), the minutes, and Lightning's name for the precision.
"""

import sys
import time
from typing import Any

import numpy as np
from careamics import CAREamist
from careamics.config import create_advanced_n2n_config, create_advanced_n2v_config
from lightning.pytorch import Callback

MOMENTS = 5


class Snapshots(Callback):
    """Saves the weights at even times, and ends the run at the last."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.saved, self.start = seconds, 0, 0.0

    def on_train_start(self, *_: Any) -> None:
        self.start = time.perf_counter()

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if time.perf_counter() - self.start > self.seconds * (self.saved + 1) / MOMENTS:
            trainer.save_checkpoint(f"{self.saved}.ckpt")
            self.saved += 1
            trainer.should_stop = self.saved >= MOMENTS


def main(method: str, minutes: str, precision: str) -> None:
    """The defaults are CAREamics' own, but for what helps it here: joint colours, a faster rate."""
    scenes = np.load("scenes.npy")
    settings = {
        "experiment_name": method,
        "data_type": "array",
        "axes": "SYXC",
        "patch_size": (64, 64),
        "batch_size": 8,
        "num_epochs": 10_000,
        "independent_channels": False,
        "num_workers": 0,
        "optimizer_params": {"lr": 1e-3},
        "trainer_params": {"precision": precision},
        "seed": 1,
    }
    data = {"train_data": scenes.reshape(-1, *scenes.shape[2:])}
    if method == "n2n":
        config = create_advanced_n2n_config(**settings, n_channels_in=3, n_channels_out=3)
        data["train_data_target"] = np.roll(scenes, 1, axis=1).reshape(-1, *scenes.shape[2:])
    else:
        config = create_advanced_n2v_config(**settings, n_channels=3)
    clock = Snapshots(60 * float(minutes))
    peer = CAREamist(config, work_dir=".", callbacks=[clock], enable_progress_bar=False)
    peer.train(**data)
    test = np.load("test.npy")
    results = [peer.predict(test, checkpoint=f"{n}.ckpt")[0] for n in range(MOMENTS)]
    np.save("results.npy", np.reshape(results, (MOMENTS, *test.shape)))


if __name__ == "__main__":
    main(*sys.argv[1:])
