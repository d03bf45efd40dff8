import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from skimage import data

import opd_tf
from opd_tf.cli.main import main

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")

LONGEST = ("test_tuning", "test_patterns", "test_training", "test_export", "test_distributed")


def pytest_collection_modifyitems(items):
    """Start the long files first, so that the workers finish together."""
    items.sort(key=lambda item: item.path.stem not in LONGEST)


def pytest_collection_finish():
    """Spare the garbage collector from walking TensorFlow's modules again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def photo():
    return data.astronaut().astype(np.float32)


@pytest.fixture(scope="session")
def grey():
    return data.camera().astype(np.float32)


@pytest.fixture(scope="session")
def model():
    return opd_tf.load()


@pytest.fixture(scope="session", params=opd_tf.list_models())
def zoo_model(request):
    return opd_tf.load(request.param)


@pytest.fixture
def shared():
    folder = Path(os.environ.get("OPD_TF_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("set OPD_TF_DATA to the benchmark data")
    return folder


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder. Returns its output, or its one-line error."""
    monkeypatch.chdir(tmp_path)

    def run(*args, fails=False):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        assert status == int(fails), err
        if fails:
            assert err.startswith("opd-tf: error: ")
            assert err.count("\n") == 1
        return err if fails else out + err

    return run
