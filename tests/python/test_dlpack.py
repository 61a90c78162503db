import ctypes
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weft as wf


@pytest.fixture
def torch(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch


def test_numpy_gets_a_view_that_it_cannot_write():
    x = wf.arange(6.0)
    first, second = np.from_dlpack(x), np.from_dlpack(x)
    del x
    assert np.shares_memory(first, second) and not first.flags.writeable
    assert first.tolist() == [0, 1, 2, 3, 4, 5]
    assert np.from_dlpack(wf.ones(2), copy=True).flags.writeable


def test_import_copies_unless_told_not_to():
    source = np.zeros(8)
    copied, shared = wf.from_dlpack(source), wf.from_dlpack(source, copy=False)
    source[0] = 1
    assert (copied[0].item(), shared[0].item()) == (0, 1)
    alive = weakref.ref(source)
    del source
    gc.collect()
    assert alive() is not None
    del shared
    assert alive() is None


@pytest.mark.parametrize("source", [np.zeros((4, 4)).T, np.zeros(8, np.float32)[1:], [1.0]], ids=type)
def test_memory_that_cannot_be_shared_is_refused(source):
    with pytest.raises(ValueError, match="copy=False"):
        wf.asarray(source, copy=False)


def test_any_strides_are_read():
    a = np.arange(24).reshape(2, 3, 4)
    for view in (
        a.transpose(2, 0, 1),
        a[::-1, :, ::-2],
        np.broadcast_to(a[0, 0], (3, 4)),
        a[:0],
        a[..., 1, 1],
    ):
        assert_array_equal(wf.from_dlpack(view).numpy(), view, strict=True)


def test_memory_goes_out_and_comes_back_on_its_device(device):
    x = wf.asarray([1.0, 2.0], device=device) + 1
    foreign = SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    for copy in (True, False):
        back = wf.from_dlpack(foreign, copy=copy)
        assert (back.device, (back * 2).tolist()) == (device, [4, 6])
    assert np.from_dlpack(x, device="cpu").tolist() == [2, 3]


def test_a_variable_never_writes_to_memory_that_it_borrowed():
    source = np.zeros(8)
    v = wf.Variable(wf.from_dlpack(source, copy=False))
    wf.compile(lambda: v.assign(v + 1))()
    assert (v[0].item(), source[0]) == (1, 0)


@pytest.mark.parametrize("dtype", list(wf.DType))
def test_pytorch_both_ways(torch, device, dtype):
    theirs = torch.tensor([[0, 1, 1], [1, 0, 0]], dtype=getattr(torch, str(dtype)), device=device)
    ours = wf.asarray(theirs.T)
    assert (ours.dtype, ours.device, ours.tolist()) == (dtype, device, [[0, 1], [1, 0], [1, 0]])
    assert torch.equal(torch.from_dlpack(ours), theirs.T)
    assert torch.from_dlpack(wf.from_dlpack(theirs, copy=False)).data_ptr() == theirs.data_ptr()


def test_an_update_leaves_exported_memory_alone(torch, device):
    v = wf.Variable(wf.zeros(100, device=device))
    bump = wf.compile(lambda: v.assign(v + 1))
    bump()
    exported = torch.from_dlpack(v)
    bump()
    bump()
    assert (v[0].item(), exported[0].item()) == (3, 1)


def test_queued_work_is_finished_before_memory_changes_hands(torch, device):
    if device == "cpu":
        pytest.skip("a CPU queues nothing")
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.zeros(2**24, device=device)
        for _ in range(200):
            theirs += 1
        ours = wf.from_dlpack(theirs, copy=False)
        for _ in range(200):
            ours = ours + 1
        assert torch.from_dlpack(ours).min().item() == 400


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_streams_are_ordered_and_the_host_goes_on(torch, device, on_side_stream):
    if device == "cpu":
        pytest.skip("a CPU queues nothing")
    stream = torch.cuda.Stream() if on_side_stream else torch.cuda.default_stream()

    def exchange(cycles):
        theirs = torch.zeros(2**20, device=device)
        torch.cuda._sleep(cycles)
        theirs += 1
        copied, shared = wf.from_dlpack(theirs), theirs * 2
        theirs += 100  # must follow the copy
        ours = copied + wf.from_dlpack(shared, copy=False)
        del shared
        junk = torch.full_like(theirs, -5)  # takes the memory that weft has yet to read
        back = torch.from_dlpack(ours)
        torch.cuda._sleep(cycles)
        result = back + 0 * junk
        del ours, back
        others = [copied * 0 for _ in range(3)]  # take the memory that PyTorch has yet to read
        return result, others

    with torch.cuda.stream(stream):
        for _ in range(2):  # compiles and allocates, which may wait
            exchange(0)
        torch.cuda.synchronize()
        result, _ = exchange(10**9)
        version = ctypes.c_int()
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
        assert not stream.query() or version.value < 12050
        assert (result.min().item(), result.max().item()) == (3, 3)


def test_the_order_of_streams_on_the_emulator(device):
    """Work there runs only when the host waits, so a stream that follows weft's is busy until then."""
    name = ctypes.create_string_buffer(64)
    if device == "cuda":
        cuda = ctypes.CDLL("libcuda.so.1")
        cuda.cuDeviceGetName(name, len(name), 0)
    if b"emulator" not in name.value:
        pytest.skip("this is no emulator")
    x = wf.asarray([1.0, 2.0], device=device) + 1
    theirs, asked = ctypes.c_void_p(), []
    assert cuda.cuStreamCreate(ctypes.byref(theirs), 1) == 0

    def is_busy(stream=theirs):
        return cuda.cuStreamQuery(stream) != 0

    def export(stream, **options):
        asked.append(ctypes.c_void_p(stream))
        return x.__dlpack__(stream=-1, **options)

    foreign = SimpleNamespace(__dlpack__=export, __dlpack_device__=x.__dlpack_device__)
    wf.synchronize()
    y = x + 1
    y.__dlpack__(stream=-1)
    assert not is_busy()
    lent = y.__dlpack__(stream=theirs.value)
    assert is_busy()

    wf.synchronize()
    copied = wf.from_dlpack(foreign)
    assert is_busy() and is_busy(asked[0])
    assert copied.tolist() == [2, 3]

    z = wf.from_dlpack(foreign, copy=False) + 1
    assert is_busy()
    assert z.tolist() == [3, 4]

    address, size = ctypes.c_uint64(), ctypes.c_size_t(8)
    assert (
        cuda.cuMemAlloc_v2(ctypes.byref(address), size) == cuda.cuMemsetD8Async(address, 0, size, theirs) == 0
    )
    assert not is_busy(asked[0])
    del lent
    assert is_busy(asked[0])
    wf.synchronize()
    cuda.cuMemFree_v2(address)


def test_a_bad_index_is_raised_before_memory_is_lent(device):
    x = wf.ones(2, device=device)
    with pytest.raises(IndexError):
        x[wf.asarray([5], device=device)].__dlpack__()
    if device == "cuda":
        with pytest.raises(ValueError, match="stream"):
            x.__dlpack__(stream=0)


@pytest.mark.parametrize("dtype", [wf.float32, wf.bfloat16, wf.int32, wf.bool])
def test_jax_both_ways(device, dtype):
    jax = pytest.importorskip("jax")
    try:
        place = jax.devices(device)[0]
    except RuntimeError:
        pytest.skip("JAX has no GPU")
    theirs = jax.device_put(jax.numpy.asarray([[0, 1], [1, 1]], dtype=str(dtype)), place)
    ours = wf.from_dlpack(theirs)
    assert (ours.dtype, ours.device, ours.tolist()) == (dtype, device, [[0, 1], [1, 1]])
    assert wf.asarray(np.asarray(theirs)).dtype == dtype
    back = jax.numpy.from_dlpack(ours)
    assert back.dtype == theirs.dtype and bool((back == theirs).all())


@pytest.mark.parametrize("order", ["torch, weft", "weft, torch"])
def test_either_import_order_with_pytorch(torch, device, run_python, order):
    output = run_python(f"""
        import {order}
        a = torch.ones(300, 300, device="{device}")
        b = weft.asarray(a @ a)
        print(torch.from_dlpack(b @ weft.ones((300, 300))).max().item())
    """)
    assert float(output) == 90_000
