"""Runs the trials: alone, or as KerasTuner's chief or one of its workers.

KerasTuner's environment variables give the role. The chief listens, without authentication,
on the address in `KERASTUNER_ORACLE_IP` and on no other.
"""

import logging
import os
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, Literal

import grpc
import keras
import keras_tuner

from opd_tf.errors import InputError
from opd_tf.tuning.folder import TRIALS, SearchFolder
from opd_tf.tuning.hypermodel import DenoiserHyperModel
from opd_tf.tuning.oracles import Budgeted
from opd_tf.tuning.space import point

log = logging.getLogger(__name__)

HOST, PORT, NAME = "KERASTUNER_ORACLE_IP", "KERASTUNER_ORACLE_PORT", "KERASTUNER_TUNER_ID"
PATIENCE_SECONDS = 3600


def role() -> Literal["alone", "chief", "worker"]:
    """This process's part in the search."""
    if HOST not in os.environ:
        return "alone"
    if missing := [name for name in (HOST, PORT, NAME) if not os.environ.get(name)]:
        raise InputError(f"A search with workers needs {' and '.join(missing)} to be set.")
    if not (os.environ[PORT].isdecimal() and 0 < int(os.environ[PORT]) < 2**16):
        raise InputError(f"{PORT} must be from 1 to 65535. Received: {os.environ[PORT]!r}")
    return "chief" if "chief" in os.environ[NAME] else "worker"


def address() -> str:
    """Where the chief listens."""
    return f"{os.environ[HOST]}:{os.environ[PORT]}"


def await_chief(folder: SearchFolder) -> bool:
    """Wait until the chief listens, and return True, or until its trials are over."""
    log.info("Waiting for the chief at %s.", address())
    with grpc.insecure_channel(address(), [("grpc.max_reconnect_backoff_ms", 1000)]) as channel:
        ready = grpc.channel_ready_future(channel)
        for _ in range(PATIENCE_SECONDS):
            if folder.has(TRIALS):
                ready.cancel()
                return False
            with suppress(grpc.FutureTimeoutError):
                ready.result(timeout=1)
                return True
    raise ConnectionError(f"No chief answered at {address()} within an hour.")


class Runner(keras_tuner.Tuner):
    """Trains what an oracle asks for, and stores nothing of its own."""

    def __init__(self, oracle: Budgeted, hypermodel: DenoiserHyperModel) -> None:
        folder = oracle.folder.path.absolute()
        super().__init__(oracle, directory=str(folder.parent), project_name=folder.name)
        self.trainer = hypermodel

    def run_trial(self, trial: Any) -> dict[str, float]:
        values = trial.hyperparameters.values
        keras.utils.clear_session()
        try:
            result, _ = self.trainer.run(point(values), values.get("tuner/epochs", 1))
        except Exception as error:
            # KerasTuner would go on to the next trial, which a full disk would fail as well.
            raise keras_tuner.errors.FatalError from error
        return self.trainer.metrics(result)

    def save(self) -> None:
        """Do nothing: the oracle saves itself."""

    def work(self) -> None:
        """Run trials until the oracle has no more."""
        try:
            self.search()
        except keras_tuner.errors.FatalError as error:
            raise (error.__cause__ or error) from None
        except grpc.RpcError as error:
            raise ConnectionError(f"Lost the chief at {address()}: {error.details()}") from error

    def serve(self) -> None:
        """Hand out trials to workers, until they are done or the time is up.

        KerasTuner's own wait lasts for ever if a worker dies, so it is left to a thread.
        """
        served: Future[None] = Future()

        def listen() -> None:
            try:
                served.set_result(self.search())
            except RuntimeError as error:
                served.set_exception(OSError(f"The chief cannot listen on {address()}: {error}"))

        log.info("Waiting for workers on %s.", address())
        threading.Thread(target=listen, daemon=True).start()
        while not self.oracle.over():
            if wait([served], timeout=0.2).done:
                return served.result()
        if self.oracle.ongoing_trials:
            late = ", ".join(self.oracle.ongoing_trials)
            log.warning("The time for trials is up. Going on without word from %s.", late)
