import threading

import numpy as np
import pytest

from manivid3d_core import compute
from manivid3d_core.kernels import allocation, dispatch
from manivid3d_core.kernels.signatures import OutVector, Vector


@pytest.fixture(autouse=True)
def uncached(monkeypatch):
    """Numba's disk cache imports a function's module by name, which a test module may not allow."""
    monkeypatch.setattr("numba.core.dispatcher.Dispatcher.enable_caching", lambda self: None)
    monkeypatch.setattr(dispatch, "DECLARED", [])


def test_a_kernel_keeps_nan_and_infinity_meaningful():
    @compute.kernel
    def classify(a, b):
        return np.isnan(a / b), np.isinf(a / b)

    assert classify(0.0, 0.0) == (True, False)
    assert classify(1.0, 0.0) == (False, True)
    assert classify(1.0, 2.0) == (False, False)


def test_a_finite_kernel_agrees_with_python():
    def largest(values):
        best = values[0]
        for value in values:
            best = max(best, value)
        return best

    values = np.random.default_rng(0).normal(size=101)
    assert compute.finite_kernel(largest)(values) == largest(values)


def test_one_compiled_function_serves_all_that_converts_safely_to_its_annotations():
    @compute.kernel
    def scale(values: Vector, factor: float, out: OutVector):
        out[0] = values[0] * factor

    out, frozen = np.zeros(1), np.broadcast_to(3.0, 1)
    for values, factor in [(np.full(1, 3.0), 2.0), (frozen, 2), (frozen, np.float32(2))] * 2:
        scale(values, factor, out)
        assert out[0] == 6
    assert len(scale.signatures) == 1
    scale(np.full(1, 4, np.float32), 2.0, out)
    assert (out[0], len(scale.signatures)) == (8, 2)
    with pytest.raises(Exception, match="readonly"):
        scale(out, 2.0, frozen)


def test_kernels_allocate_as_numpy_does():
    @compute.kernel
    def allocate(count):
        return allocation.zeros((2, count, 3), np.int32), allocation.empty(count, np.bool_)

    zeros, flags = allocate(np.uint8(5))
    np.testing.assert_array_equal(zeros, np.zeros((2, 5, 3), np.int32), strict=True)
    assert (zeros.strides, flags.shape, flags.dtype) == ((60, 12, 4), (5,), bool)


@pytest.mark.parametrize("threads", [0, 1, 2, 64])
@pytest.mark.parametrize("count", [0, 1, 200])
def test_parallel_map_calls_once_per_item_and_keeps_order(threads, count):
    calls = []

    def square(item):
        calls.append(item)
        return item * item

    assert compute.parallel_map(square, range(count), threads) == [i * i for i in range(count)]
    assert sorted(calls) == list(range(count))


def test_one_thread_is_the_callers_own():
    threads = compute.parallel_map(lambda _: threading.get_ident(), range(20), 1)
    assert set(threads) == {threading.get_ident()}


@pytest.mark.parametrize("fails_in_caller", [True, False])
def test_items_run_at_once_and_an_error_in_either_thread_is_raised(fails_in_caller):
    both, caller = threading.Barrier(2, timeout=30), threading.get_ident()

    def work(_):
        both.wait()
        if (threading.get_ident() == caller) == fails_in_caller:
            raise KeyError("failed")

    with pytest.raises(KeyError, match="failed"):
        compute.parallel_map(work, range(2), 2)


def test_nested_maps_do_not_wait_on_a_full_pool():
    def total(count):
        return sum(compute.parallel_map(abs, range(count), 4))

    sums = compute.parallel_map(total, range(40), compute.cores() + 1)
    assert sums == [sum(range(count)) for count in range(40)]
