import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import opd_tf
from tests.helpers import noisy
from tests.test_export_docs import snippet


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


def test_threads_denoise_fuse_and_pickle_one_model_at_once(rng, grey):
    model, burst = opd_tf.load("gaussian"), noisy(rng, grey[200:264, 200:280], 3)
    jobs = 2 * [
        lambda: model.denoise(burst[0]),
        lambda: model.fuse(burst),
        lambda: pickle.loads(pickle.dumps(model)).denoise(burst[1, :33]),
        lambda: model.network.get_weights()[0],
    ]
    with ThreadPoolExecutor(len(jobs)) as pool:
        results = list(pool.map(lambda job: job(), jobs))
    for job, result in zip(jobs, results, strict=True):
        np.testing.assert_array_equal(result, job())


def test_the_manuals_cluster_gives_the_same_result_as_one_process(tmp_path):
    more = """
        model, colour = opd_tf.load("general"), da.dstack([image[i : i + 50] for i in range(3)])
        assert result.dtype == np.float32 and result.std() < 2
        np.testing.assert_allclose(result, model.denoise(image.compute(), tile=4096), atol=2e-3)
        strip = denoise_chunked(client, model, colour, 256).compute()
        np.testing.assert_allclose(strip, model.denoise(colour.compute()), atol=2e-3)
        assert not any(client.run(lambda: "tensorflow" in __import__("sys").modules).values())
        print(len(client.nthreads()), "workers")
"""
    (tmp_path / "script.py").write_text(snippet("dask.array") + more)
    command = [sys.executable, "script.py"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300) == "2 workers\n"
