import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from opd_tf.training.checkpoint import Checkpoint
from tests import workers

ROOT = Path(__file__).parents[1]
WORKERS = [sys.executable, "-m", "tests.workers"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    workers.train(folder)
    return folder


def assert_same_run(folder, alone):
    found, expected = Checkpoint.read(folder), Checkpoint.read(alone)
    assert found.step == workers.STEPS
    for ours, theirs in zip(found.last, expected.last, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)


def test_two_replicas_equal_one_device(alone, tmp_path):
    subprocess.run([*WORKERS, "replicas", tmp_path], cwd=ROOT, check=True)
    assert_same_run(tmp_path, alone)


def test_two_workers_resume_after_a_kill_and_equal_one_device(alone, tmp_path):
    isolated = ["unshare", "--map-root-user", "--net"]
    if sys.platform != "linux" or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a network namespace")
    command = [*isolated, *WORKERS, "cluster", tmp_path / "run"]
    broken, resumed = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert [status for _, status in broken] == [1, -9]
    assert [status for _, status in resumed] == [0, 0]
    assert [output.split("\n")[0] for output, _ in resumed] == ["step 8", "step 8"]
    assert ["wrote" in output for output, _ in resumed] == [True, False]
    assert_same_run(tmp_path / "run", alone)
    chief, other = (np.load(tmp_path / f"{index}.npz") for index in range(2))
    assert all(np.array_equal(chief[name], other[name]) for name in chief.files)


def test_a_run_writes_curves_and_pictures(alone):
    events = EventAccumulator(str(alone / "tensorboard"), {"tensors": 0}).Reload()
    steps = {tag: [event.step for event in events.Tensors(tag)] for tag in events.Tags()["tensors"]}
    assert steps["training/loss"] == list(range(1, 17))
    assert steps["validation/psnr"] == steps["frame, denoised, mean, fused"] == [*range(0, 17, 2)]
