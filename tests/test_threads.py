import threading

import pytest

from opd_tf.threads import MOST_THREADS, mapped


def test_results_keep_their_order_and_the_caller_reads_only_a_little_ahead():
    readers = []

    def items():
        for number in range(50):
            readers.append(threading.current_thread())
            yield number

    for number, square in enumerate(mapped(lambda x: x * x, items())):
        assert square == number**2
        assert len(readers) <= number + 1 + MOST_THREADS
    assert readers == [threading.current_thread()] * 50


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(mapped(lambda x: 1 / x, [1, 0, 2]))
