"""Runs an exported file in ONNX Runtime and, imported again, in weft."""

import numpy as np
import onnxruntime

import onnx
import weft as wf
from weft._core import leaves_of

onnxruntime.set_default_logger_severity(4)


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options)


def run_file(session, *arguments):
    inputs = [np.asarray(x) for x in leaves_of(arguments)]
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_same(found, wanted, tolerance=2e-5):
    for a, b in zip(map(np.asarray, found), map(np.asarray, wanted), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype.kind == "f":
            scale = np.abs(b[np.isfinite(b)]).max(initial=1e-3)
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(a, b)


def check_export(function, path, example, *others, tolerance=2e-5, **options):
    """Each of `example` and `others` is a tuple of arguments. Gives the file's operators."""
    wf.export(function, path, *example, **options)
    onnx.checker.check_model(str(path), full_check=True)
    session, again = session_of(path), wf.from_onnx(path)
    for arguments in (example, *others):
        wanted = leaves_of(function(*arguments))
        assert_same(run_file(session, *arguments), wanted, tolerance)
        assert_same(leaves_of(again(*leaves_of(arguments))), wanted, tolerance)
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def normal(*shape, dtype=np.float32):
    return wf.asarray(np.random.default_rng(shape).standard_normal(shape).astype(dtype))


def integers(end, *shape):
    return wf.asarray(np.random.default_rng(shape).integers(end, size=shape))


def write_model(path, nodes, inputs, outputs, weights=None, opset=18, functions=(), **options):
    """`inputs` maps a name to a shape of float32, or to (a type, a shape)."""
    helper = onnx.helper

    def port(name, form):
        code, shape = form if form and isinstance(form[-1], tuple) else (onnx.TensorProto.FLOAT, form)
        return helper.make_tensor_value_info(name, code, shape)

    graph = helper.make_graph(
        nodes,
        "test",
        [port(*item) for item in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(f.domain, 1) for f in functions[:1])]
    onnx.save(
        helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10), path, **options
    )
    return path
