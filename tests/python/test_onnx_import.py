"""from_onnx: the standard's own tests, modules, and files that are damaged or ask for too much."""

import collections
import random

import numpy as np
import pytest
from onnx.helper import make_node
from onnx_support import assert_same, normal, run_file, session_of, write_model

import onnx
import weft as wf
from onnx import TensorProto, helper
from scripts import onnx_operators

WEIGHT = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder" / "model.onnx"


def test_the_node_tests_of_the_standard(tmp_path):
    verdicts = {case.name: onnx_operators.check(case, tmp_path) for case in onnx_operators.cases()}
    assert {name: reason for name, (verdict, reason) in verdicts.items() if verdict == "wrong"} == {}
    counts = collections.Counter(verdict for verdict, _ in verdicts.values())
    assert counts["passed"] >= 0.85 * len(verdicts) > 1000


def dense(path, **options):
    return write_model(
        path, [make_node("MatMul", ["x", "w"], ["y"])], {"x": ("n", 2)}, ["y"], {"w": WEIGHT}, **options
    )


def test_weights_are_trained_but_statistics_and_settings_are_not(path):
    nodes = [
        make_node("BatchNormalization", ["x", "bn.weight", "bn.bias", "bn.mean", "bn.var"], ["a"]),
        make_node("Resize", ["a", "", "scales"], ["b"]),
        make_node("Mul", ["b", "half"], ["c"]),
        make_node("Add", ["c", "train.to"], ["y"]),
    ]
    weights = {f"bn.{name}": np.float32([1, 2]) for name in ("weight", "bias", "mean", "var")}
    weights |= {"scales": np.float32([1, 1, 1.5]), "half": np.float32(0.5), "train.to": np.float32([3])}
    model, x = wf.from_onnx(write_model(path, nodes, {"x": (3, 2, 4)}, ["y"], weights)), normal(3, 2, 4)
    assert [name for name, _ in model.named_parameters()] == ["bn.weight", "bn.bias", "train_.to_"]
    wanted = run_file(session_of(path), x)
    assert_same([wf.compile(model)(x=x)], wanted)
    twin = model.clone().to(wf.float64)
    model.bn.bias.assign(model.bn.bias + 2)
    assert_same([model(x) - 1, twin(x)], [wanted[0], wanted[0].astype(np.float64)])


def test_a_compiled_model_follows_an_argument_that_decides_a_shape(path):
    nodes = [make_node("Abs", ["signed"], ["shape"]), make_node("Reshape", ["x", "shape"], ["y"])]
    model = wf.from_onnx(write_model(path, nodes, {"x": (6,), "signed": (TensorProto.INT64, (2,))}, ["y"]))
    compiled = wf.compile(model)
    for shape in ((2, 3), (3, 2), (2, 3)):
        assert_same([compiled(normal(6), -np.array(shape))], [normal(6).reshape(shape)])
    with pytest.raises(ValueError, match="Reshape node .* decides a shape"):
        wf.compile(lambda x: model(x, wf.argsort(x[:2]) + 2))(normal(6))


def test_inputs_are_checked_by_name(path):
    model = wf.from_onnx(dense(path))
    assert model.inputs == (("x", wf.float32, (-1, 2)),)
    assert_same([model(np.eye(2))], [WEIGHT])
    with pytest.raises(ValueError, match=r'"x" must be float32\(n, 2\), but it is float32\(3,\)'):
        model(normal(3))
    with pytest.raises(TypeError, match="astype"):
        model(np.eye(2, dtype=int))
    with pytest.raises(TypeError, match=r"takes the inputs \['x'\]"):
        model(z=normal(1, 2))


def test_one_error_lists_all_that_is_missing(path):
    branch = helper.make_graph(
        [make_node("Inner", [], ["z"])], "b", [], [helper.make_empty_tensor_value_info("z")]
    )
    nodes = [
        make_node("Fancy", ["x"], ["a"], domain="com.example"),
        make_node("Relu", ["a"], ["b"], slope=2),
        make_node("Cast", ["b"], ["c"], to=TensorProto.STRING),
        make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch),
    ]
    with pytest.raises(
        ValueError, match='Inner, com.example.Fancy; the attribute "slope" of Relu; the type string'
    ):
        wf.from_onnx(write_model(path, nodes, {"x": (2,)}, ["y"]))
    with pytest.raises(ValueError, match="version 999"):
        wf.from_onnx(dense(path, opset=999))


def function(name, nodes, **options):
    return helper.make_function("own", name, ["a"], ["b"], nodes, [helper.make_opsetid("", 18)], **options)


def test_a_model_may_define_functions_but_not_without_end(path):
    leaky = make_node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.append(
        helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="slope")
    )
    calls = [
        make_node("f0", [a], [b], domain="own", slope=slope)
        for a, b, slope in (("x", "a", 0.5), ("a", "y", 3.0))
    ]
    functions = [function("f0", [leaky], attributes=["slope"])]
    assert wf.from_onnx(write_model(path, calls, {"x": (2,)}, ["y"], functions=functions))(
        [-2, 2]
    ).tolist() == [-3, 2]
    functions = [function("f0", [make_node("f0", ["a"], ["b"], domain="own")])]
    with pytest.raises(ValueError, match="call themselves"):
        wf.from_onnx(write_model(path, calls, {"x": (2,)}, ["y"], functions=functions))


def test_a_long_loop_compiles(path):
    ports = [helper.make_empty_tensor_value_info(name) for name in ("i", "on", "h", "still", "next", "h2")]
    nodes = [
        make_node("Identity", ["on"], ["still"]),
        make_node("Cos", ["h"], ["next"]),
        make_node("Neg", ["h"], ["h2"]),
    ]
    loop = make_node(
        "Loop", ["n", "", "x"], ["y", "all"], body=helper.make_graph(nodes, "b", ports[:3], ports[3:])
    )
    model = wf.compile(
        wf.from_onnx(write_model(path, [loop], {"x": ()}, ["y", "all"], {"n": np.int64(5000)}))
    )
    last, steps = model(np.float32(0))
    assert last.item() == pytest.approx(0.739085) and steps.shape == (5000,) and steps[:2].tolist() == [0, -1]


def with_external_weight(path, **entries):
    model = onnx.load(dense(path))
    (weight,) = model.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_stays_in_the_folder_and_within_its_file(path, tmp_path):
    (path.parent / "data").write_bytes(b"1234" + WEIGHT.tobytes())
    (tmp_path / "other").write_bytes(WEIGHT.tobytes())
    (path.parent / "link").symlink_to(tmp_path / "other")
    assert_same([wf.from_onnx(with_external_weight(path, location="data", offset=4)).w.value], [WEIGHT])
    for entries, cause in [
        ({"location": "../other"}, "outside the model's folder"),
        ({"location": tmp_path / "other"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "none"}, "missing"),
        ({"location": "data", "offset": 8}, "cut short"),
        ({"location": "data", "offset": -1}, "has the offset"),
        ({"location": "data", "length": 4}, "takes 24 bytes"),
    ]:
        with pytest.raises(ValueError, match=cause):
            wf.from_onnx(with_external_weight(path, **entries))
    # In a download cache, the model is a link into that other folder too.
    with_external_weight(path, location="link").rename(tmp_path / "blob")
    path.symlink_to(tmp_path / "blob")
    assert_same([wf.from_onnx(path).w.value], [WEIGHT])


def test_other_files_and_false_sizes_are_named(path):
    whole, model = dense(path).read_bytes(), onnx.load(path)
    model.graph.initializer[0].dims[0] = 2**40
    wf.save(path.with_suffix(".safetensors"), {"w": WEIGHT})
    for content, cause in [
        (model.SerializeToString(), "but the file has 24"),
        (whole[:40], "cut short"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (path.with_suffix(".safetensors").read_bytes(), "it is safetensors"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            wf.from_onnx(path)


def test_a_damaged_file_is_refused_or_runs(path):
    """scripts/fuzz.sh goes much further."""
    generator, refusals = random.Random(0), 0
    for case in generator.sample([x for x in onnx_operators.cases() if x.model.ByteSize() < 1000], 600):
        content = bytearray(case.model.SerializeToString())
        content[generator.randrange(len(content))] = generator.choice([0, 1, 2, 3, 5, 127, 255])
        path.write_bytes(content)
        try:
            model = wf.from_onnx(path)
            examples = [wf.zeros([max(n, 0) for n in x.shape or ()], dtype=x.dtype) for x in model.inputs]
            wf.compile(model).explain(*examples, stage="graph")
        except (ValueError, TypeError, IndexError, MemoryError):
            refusals += 1
    assert 200 < refusals < 600
