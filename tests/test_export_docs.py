import base64
import json
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import chdir, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.request import urlopen

import imagecodecs
import numpy as np
import pytest

import opd_tf
from opd_tf.export import session
from tests.helpers import as_bytes, noisy, psnr

PAGE = (Path(__file__).parents[1] / "docs/deployment.md").read_text("utf-8")


def snippet(word):
    (code,) = (code for code in re.findall(r"```python\n(.*?)```", PAGE, re.S) if word in code)
    return code


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("manual")):
        exec(snippet("model.export"), {})
    return folder


@pytest.mark.parametrize("runtime", ["ai_edge_litert", "onnxruntime"])
def test_the_example_for_a_runtime_denoises(exported, runtime):
    assert "assert" in snippet(runtime)
    with chdir(exported):
        exec(snippet(runtime), {})


def check_client(port, folder, rng, photo):
    clean, names, model = photo[100:164, 200:280], {}, opd_tf.load("gaussian")
    (folder / "noisy.png").write_bytes(imagecodecs.png_encode(as_bytes(noisy(rng, clean))))
    before, after = snippet("urlopen").split("localhost:8501")
    with chdir(folder):
        exec(f"{before}127.0.0.1:{port}{after}", names)
    np.testing.assert_allclose(names["one"], model.denoise(names["frames"][0]), atol=0.02)
    assert names["fused"].std() < 5
    assert psnr(clean, imagecodecs.imread(folder / "denoised.png")) > 28


def test_the_client_follows_the_rest_rules(exported, tmp_path, rng, photo):
    """A stand-in for the server's row format: one input, one output, base64 for `_bytes` names."""
    inputs = {
        request.model_spec.signature_name: next(iter(request.inputs))
        for request in session.read_warmup(exported / "models/denoiser/1")
    }

    class Rest(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/models/denoiser:predict"
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            name, rows = body["signature_name"], body["instances"]
            binary = isinstance(rows[0], dict)
            value = [base64.b64decode(row["b64"]) for row in rows] if binary else np.float32(rows)
            ((key, rows),) = predict(session.request(name, **{inputs[name]: value})).items()
            if key.endswith("_bytes"):
                rows = np.array([{"b64": base64.b64encode(row).decode()} for row in rows])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"predictions": rows.tolist()}).encode())

    with (
        session.served(exported / "models/denoiser/1") as predict,
        HTTPServer(("127.0.0.1", 0), Rest) as server,
    ):
        threading.Thread(target=server.serve_forever).start()
        try:
            check_client(server.server_port, tmp_path, rng, photo)
        finally:
            server.shutdown()


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="needs TF Serving")
def test_the_real_server_loads_the_folder_and_answers(exported, tmp_path, rng, photo):
    config = (exported / "models/models.config").read_text()
    (tmp_path / "models.config").write_text(
        config.replace('"/models/', '"' + f"{exported}/models/")
    )
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        grpc, rest = a.getsockname()[1], b.getsockname()[1]
    options = [f"--port={grpc}", f"--rest_api_port={rest}", "--model_config_file=models.config"]
    with subprocess.Popen(["tensorflow_model_server", *options], cwd=tmp_path) as server:
        try:
            for _ in range(120):
                time.sleep(0.5)
                assert server.poll() is None
                with suppress(OSError), urlopen(f"http://127.0.0.1:{rest}/v1/models/denoiser") as r:
                    if b"AVAILABLE" in r.read():
                        break
            check_client(rest, tmp_path, rng, photo)
        finally:
            server.kill()
