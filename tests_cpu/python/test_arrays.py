import ctypes
import gc
import inspect
import weakref

import numpy as np
import pytest

import ndgraph
from dtypes import NUMERIC
from ndgraph import ops


@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
@pytest.mark.parametrize("view", [np.s_[...], np.s_[::-1, 1::2], np.s_[1, 2, ...], np.s_[:, None, 0]])
def test_numpy_memory_is_shared_both_ways(dtype, view):
    source = np.arange(24).reshape(4, 6).astype(dtype).T[view]
    returned = np.asarray(ndgraph.asarray(source))
    assert (returned.dtype, returned.shape) == (source.dtype, source.shape)
    assert np.shares_memory(returned, source)
    assert returned.tolist() == source.tolist()


def test_what_cannot_be_shared_is_copied():
    unaligned = np.zeros(3, [("flag", "u1"), ("value", "f8")])["value"]
    unaligned[:] = [1, 2, 3]
    for source in (unaligned, np.array([1, 2, 3], ">i4"), [1, 2, 3], range(1, 4)):
        assert ops.neg(source).tolist() == [-1, -2, -3]
    assert ndgraph.asarray(np.float16(1.5)).dtype == np.float16
    assert np.asarray(ndgraph.asarray(np.ones([0, 3]))).shape == (0, 3)


def test_read_only_memory_stays_so():
    assert not np.asarray(ndgraph.asarray(np.broadcast_to(1.0, [3]))).flags.writeable
    assert not np.from_dlpack(ndgraph.asarray(np.frombuffer(b"1234", np.uint8))).flags.writeable
    assert np.asarray(ops.neg(np.broadcast_to(1.0, [3]))).flags.writeable


class Producer:
    """Offers DLPack alone, as it was before version 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_dlpack_shares_memory_both_ways():
    source = np.arange(12.0).reshape(3, 4)[:, ::2]
    array = ndgraph.asarray(Producer(source))
    assert np.shares_memory(np.from_dlpack(array), source)
    assert np.shares_memory(np.from_dlpack(Producer(array)), source)
    assert not np.shares_memory(np.from_dlpack(array, copy=True), source)
    assert np.from_dlpack(ndgraph.asarray(source[::-1])).tolist() == source[::-1].tolist()


def flags_and_version_of(capsule):
    """The fields of a DLManagedTensorVersioned, in place."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return ctypes.c_uint64.from_address(address + 24), ctypes.c_uint32.from_address(address)


def test_dlpack_says_what_is_read_only_and_what_is_a_copy():
    frozen = np.frombuffer(bytes(8), np.float32)
    array = ndgraph.asarray(frozen)
    for copy in (None, True):
        ours, numpys = (each.__dlpack__(max_version=(1, 0), copy=copy) for each in (array, frozen))
        assert flags_and_version_of(ours)[0].value == flags_and_version_of(numpys)[0].value
    assert not np.shares_memory(np.from_dlpack(Producer(array)), frozen)
    with pytest.raises(BufferError, match="read-only"):
        array.__dlpack__(copy=False)


def test_what_dlpack_cannot_hold_is_a_buffer_error():
    for array in (ndgraph.asarray(["a"]), ndgraph.asarray(np.eye(2)).to_sparse()):
        with pytest.raises(BufferError, match="cannot hold"):
            array.__dlpack__()


def test_a_later_major_version_of_dlpack_is_refused():
    class Later(Producer):
        def __dlpack__(self, **options):
            capsule = self.array.__dlpack__(**options)
            flags_and_version_of(capsule)[1].value = 2
            return capsule

    with pytest.raises(ndgraph.Error, match="major version 1, got 2"):
        ndgraph.asarray(Later(np.ones(2)))


def test_what_a_producer_cannot_give_by_dlpack_goes_through_numpy():
    class Bits(Producer):
        def __dlpack__(self, **options):
            raise BufferError("the elements are bits")

        def __array__(self, dtype=None, copy=None):
            return np.unpackbits(self.array)

    assert ndgraph.asarray(Bits(np.uint8([5]))).tolist() == [0, 0, 0, 0, 0, 1, 0, 1]


def test_a_negated_view_of_pytorchs_keeps_its_sign():
    torch = pytest.importorskip("torch")
    assert ndgraph.asarray(torch.tensor([1 + 2j]).conj().imag).tolist() == [-2]


def test_memory_lives_as_long_as_its_last_view_and_no_longer():
    source = np.arange(3.0)
    alive = weakref.ref(source)
    view = np.asarray(ops.reverse(source, axes=0))
    ndgraph.asarray(source).__dlpack__()
    del source
    gc.collect()
    assert view.tolist() == [2, 1, 0]
    del view
    assert alive() is None


def test_results_go_into_supplied_arrays_that_may_overlap(device):
    x = np.arange(6.0)
    ops.identity(x[:-1], out=x[1:], device=device)
    assert x.tolist() == [0, 0, 1, 2, 3, 4]
    block = np.zeros([2, 3, 1], order="F")
    ops.matmul(np.ones([3, 4]), np.ones([4, 1]), out=block[0], device=device)
    assert block.ravel().tolist() == [4, 4, 4, 0, 0, 0]


def test_an_op_runs_where_its_operands_are(device):
    x = ndgraph.asarray([1, 2], "float32", device)
    result = ops.add(np.float32(1), x)
    assert result.device == x.device
    assert repr(result) == f"NDArray([2., 3.], dtype=float32, device={x.device!r})"
    assert float(ops.reduce_sum(result)) == 5
    ndgraph.synchronize()


def test_ops_have_their_declarations_signatures():
    assert str(inspect.signature(ops.softmax)) == "(x, *, axis=-1, out=None, device=None)"
    assert ops.subtract(y=np.int8(1), x=np.int8(5)).item() == 4
    assert all(getattr(ops, name).__doc__ for name in dir(ops))
    assert not hasattr(ops, "no_such_op")


@pytest.mark.parametrize(
    "layout", [lambda x: x, lambda x: x.T, lambda x: x[::-1, ::2], lambda x: x[1], lambda x: x[:0]]
)
def test_a_repeated_call_gives_what_the_first_did(layout):
    """From the second call on, a small one runs what was prepared for it."""
    for turn in range(4):
        source = layout(np.arange(12.0).reshape(3, 4) - turn)
        x = ndgraph.asarray(source)
        np.testing.assert_array_equal(x * x, source * source, strict=True)
        np.testing.assert_array_equal(turn - x, turn - source, strict=True)
        np.testing.assert_array_equal(np.signbit(x * [0.0, -0.0][turn % 2]), np.signbit(source * [0.0, -0.0][turn % 2]))
        for axis in (0, -1):
            np.testing.assert_array_equal(ndgraph.ops.reduce_sum(x, axes=axis), source.sum(axis), strict=True)
        assert (x + x).strides == ndgraph.execute("add", [x, x])[0].strides
        with pytest.raises(ndgraph.Error, match="do not broadcast"):
            x + ndgraph.asarray(np.ones(7))
