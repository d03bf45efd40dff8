"""Trains in processes of its own, for `test_distributed`: python -m tests.workers ROLE FOLDER.

TensorFlow's workers listen on every interface, so `cluster` is run in a network namespace.
"""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.helpers import TINY, noisy

STEPS = 16


def train(folder, distribute=None, strategy="subset"):
    import opd_tf

    rng = np.random.default_rng(0)
    scenes = [noisy(rng, np.kron(100 * rng.random((6, 6)), np.ones((8, 8))), 4) for _ in range(3)]
    settings = {"steps": STEPS, "batch": 4, "motion": "none", **TINY}
    return opd_tf.train(scenes, strategy, checkpoints=folder, distribute=distribute, **settings)


def replicas(folder):
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    train(folder, tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))


def worker(folder):
    import tensorflow as tf

    from opd_tf.training import checkpoint, loop

    distribute, rate = tf.distribute.MultiWorkerMirroredStrategy(), loop.learning_rate
    index, write = distribute.cluster_resolver.task_id, checkpoint.Checkpoint.write

    def watched(recipe, step, progress):
        if index and step == int(os.environ["DIE_AT"]):
            os.kill(os.getpid(), signal.SIGKILL)
        print("step", step, flush=True)
        return rate(recipe, step, progress)

    loop.learning_rate = watched
    checkpoint.Checkpoint.write = lambda *args: print("wrote", flush=True) or write(*args)
    np.savez(folder.with_name(f"{index}.npz"), *train(folder, distribute).network.get_weights())


def cluster(folder):
    """Two workers, of which one is killed; then both again. Prints what each one did."""
    loopback_up = struct.pack("16sH22x", b"lo", 1)
    with socket.socket() as handle:
        fcntl.ioctl(handle, 0x8914, loopback_up)
    reports = []
    for port, die_at in ((20000, 9), (20002, -1)):
        addresses = {"worker": [f"localhost:{port}", f"localhost:{port + 1}"]}
        processes = []
        for index in range(2):
            config = {"cluster": addresses, "task": {"type": "worker", "index": index}}
            env = {**os.environ, "TF_CONFIG": json.dumps(config), "DIE_AT": str(die_at)}
            command = [sys.executable, "-m", "tests.workers", "worker", folder]
            processes.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
        reports.append([(p.communicate(timeout=240)[0], p.returncode) for p in processes])
    print(json.dumps(reports))


if __name__ == "__main__":
    {"replicas": replicas, "worker": worker, "cluster": cluster}[sys.argv[1]](Path(sys.argv[2]))
