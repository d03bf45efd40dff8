import pickle
import shutil
import subprocess
import sys

import numpy as np

import opd_tf
from tests.helpers import noisy


def test_a_pickle_needs_neither_the_folder_nor_tensorflow(model, rng, grey, tmp_path):
    model.save(tmp_path / "mine")
    mine, image = opd_tf.load(tmp_path / "mine"), noisy(rng, grey[:40, :50])
    (tmp_path / "job").write_bytes(pickle.dumps((mine, image, mine.denoise(image))))
    shutil.rmtree(tmp_path / "mine")
    code = (
        "import pickle, sys; model, image, expected = pickle.load(open('job', 'rb'));"
        "assert (model.denoise(image) == expected).all(); model.save('again');"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert opd_tf.load(tmp_path / "again").card == model.card


def test_a_pickle_holds_weights_changed_in_memory(rng, grey):
    model, image = pickle.loads(pickle.dumps(opd_tf.load("gaussian"))), noisy(rng, grey[:40, :50])
    before = model.denoise(image)
    model.network.set_weights([0.9 * weight for weight in model.network.get_weights()])
    copy = pickle.loads(pickle.dumps(model))
    assert np.abs(copy.denoise(image) - before).max() > 1
    np.testing.assert_allclose(copy.denoise(image), model.denoise(image), atol=1e-3)
