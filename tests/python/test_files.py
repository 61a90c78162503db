"""Files that NumPy, Pillow, PyTorch and safetensors write, and the memory that reading them takes."""

import csv
import io
import json
import sys

import numpy as np
import pytest
import safetensors.numpy
from PIL import ExifTags, Image, ImageOps

import weft as wf
from weft import _core


@pytest.fixture
def weft(capfd, tmp_path, monkeypatch):
    """Runs the command in the scratch folder, and gives its standard output and error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = _core.run_command([*map(str, arguments), "--device", "cpu"])
        captured = capfd.readouterr()
        assert result == status, captured.err
        return captured

    return run


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


X = np.random.default_rng(0).normal(size=(80, 2)).astype(np.float32) + np.tile([[4, 0], [-4, 0]], (40, 1))
Y = np.arange(80) % 2
PETS = np.array(["猫", "big dog"])


@pytest.mark.parametrize(
    ("arrays", "labels"),
    [
        ({"X": X, "y": Y}, ["0", "1"]),
        ({"data": X, "target": Y, "feature_names": np.array(["a", "b"], dtype=object)}, ["0", "1"]),
        ({"arr_0": X, "arr_1": Y}, ["0", "1"]),
        ({"x": X, "y": PETS[Y]}, list(PETS)),
        ({"x": X, "y": PETS[Y, None].astype(">U9")}, list(PETS)),
        ({"x": X, "y": np.char.encode(PETS[Y], "utf-8")}, list(PETS)),
    ],
)
def test_an_npz_has_its_arrays_under_usual_names_and_may_have_text_labels(weft, arrays, labels):
    np.savez_compressed("a.npz", **arrays)
    weft("train", "a.npz", "--epochs", 20, "--out", "model")
    assert [row["prediction"] for row in rows_of(weft("predict", "model", "a.npz").out)] == labels * 40


@pytest.mark.parametrize(
    "names", ["x_train y_train x_test y_test", "train_images train_labels val_images val_labels"]
)
def test_an_npz_in_parts_is_tested_on_its_test_part(weft, names):
    np.savez("a.npz", **dict(zip(names.split(), [X, Y, X[:4], [0, 1, 0, 0]], strict=True)))
    result = json.loads(weft("train", "a.npz", "--epochs", 20, "--out", "model", "--json").out)
    assert (result["rows"], result["test_accuracy"]) == (80, 0.75)
    assert len(rows_of(weft("predict", "model", "a.npz").out)) == 4


def test_labels_that_cannot_be_used_are_explained(weft):
    np.savez("a.npz", x=X, y=PETS[Y].astype(object))
    assert "astype(str)" in weft("train", "a.npz", status=1).err
    np.savez("a.npz", x_train=X, y_train=PETS[Y], x_test=X[:1], y_test=["owl"])
    assert '"owl" is not a class' in weft("train", "a.npz", status=1).err


def test_arrays_in_another_scale_get_a_warning(weft):
    pixels = np.random.default_rng(1).integers(0, 256, (80, 4, 4), dtype=np.uint8)
    np.savez("a.npz", x=pixels, y=Y)
    weft("train", "a.npz", "--epochs", 1, "--out", "model")
    predictor = wf.Predictor.load("model")
    assert predictor.predict(pixels[:1]).warnings == []
    assert "x has values from" in predictor.predict(pixels[:1] / 255).warnings[0]

    np.savez("a.npz", x=X, y=Y)
    weft("train", "a.npz", "--epochs", 1, "--out", "model", "--overwrite")
    predictor = wf.Predictor.load("model")
    assert "column 1 of x has values" in predictor.predict(X * [1, 1000]).warnings[0]
    assert "column 0 of x is NaN" in predictor.predict(X * [np.nan, 1]).warnings[0]


def write_images(folder, count=10, size=(12, 8)):
    random = np.random.default_rng(2)
    for channel, name in enumerate(["red", "grün"]):
        (folder / name).mkdir(parents=True)
        for i in range(count):
            pixels = random.integers(0, 90, (size[1], size[0], 3), dtype=np.uint8)
            pixels[..., channel] += 150
            Image.fromarray(pixels).save(folder / name / f"{i}.{'JPG' if i % 2 else 'png'}")


def test_a_folder_of_images_by_class_trains_and_predicts(weft, tmp_path):
    write_images(tmp_path / "pets/train")
    write_images(tmp_path / "pets/val", 3, size=(30, 30))
    (tmp_path / "pets/train/red/Thumbs.db").write_bytes(b"junk")
    (tmp_path / "pets/train/red/._0.png").write_bytes(b"junk")
    result = weft("train", "pets", "--epochs", 20, "--out", "model", "--json")
    assert (json.loads(result.out)["rows"], json.loads(result.out)["test_accuracy"]) == (20, 1)
    assert "6 to test on" in result.err and "Thumbs.db" in result.err
    rows = rows_of(weft("predict", "model", "pets").out)
    assert len(rows) == 26 and all(row["prediction"] == row["file"].split("/")[1] for row in rows)
    assert rows_of(weft("predict", "model", "pets/val/red/1.JPG").out)[0]["prediction"] == "red"
    image = "pets/val/red/0.png"
    assert "would replace" in weft("predict", "model", "pets", "--out", image, "--overwrite", status=2).err


def test_images_have_the_pixels_that_pillow_reads(weft, tmp_path):
    write_images(tmp_path / "pets")
    weft("train", "pets", "--model", "", "--epochs", 1, "--out", "model")
    predictor = wf.Predictor.load("model")
    pixels = np.random.default_rng(3).integers(0, 256, (8, 12, 3), dtype=np.uint8)
    colours = Image.fromarray(pixels)
    grey = np.repeat(pixels[..., :1], 3, axis=2)
    clear = colours.convert("RGBA")
    clear.putalpha(0)
    large = Image.fromarray(np.random.default_rng(4).integers(0, 256, (24, 24, 3), dtype=np.uint8))
    for name, image, options, expected in [
        ("a.png", colours, {}, None),
        ("a.png", colours.convert("P"), {}, None),
        ("a.png", colours.convert("1"), {}, None),
        ("a.png", Image.fromarray(grey[..., 0].astype(np.uint16) * 257), {}, grey),
        ("a.png", clear, {}, np.full_like(pixels, 255)),
        ("a.png", large, {}, np.asarray(large).reshape(8, 3, 12, 2, 3).mean(axis=(1, 3))),
        ("a.jpg", colours, {"progressive": True}, None),
        ("a.jpg", colours.convert("L"), {}, None),
        ("a.jpg", colours.convert("CMYK"), {}, None),
    ]:
        image.save(name, **options)
        wanted = np.asarray(Image.open(name).convert("RGB")) if expected is None else expected
        np.testing.assert_allclose(
            predictor.predict(name).probabilities.numpy(),
            predictor.predict(wanted[None].copy()).probabilities.numpy(),
            atol=3e-3,
            err_msg=f"{name} {image.mode}",
        )
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ExifTags.Base.Orientation] = orientation
        (colours.transpose(Image.Transpose.TRANSPOSE) if orientation > 4 else colours).save(
            "a.jpg", exif=exif
        )
        upright = np.array(ImageOps.exif_transpose(Image.open("a.jpg")))
        found, wanted = (predictor.predict(data).probabilities.numpy() for data in ["a.jpg", upright[None]])
        np.testing.assert_allclose(found, wanted, atol=3e-3, err_msg=str(orientation))


def test_images_that_cannot_be_used_are_named(weft, tmp_path):
    write_images(tmp_path / "pets", size=(200, 100))
    assert "resized to 64 by 32" in weft("train", "pets", "--model", "", "--epochs", 1).err
    assert "folder for each class" in weft("train", "pets/red", status=1).err
    assert "it is a PNG image" in weft("train", "pets/red/0.png", status=1).err
    for name in ["0.png", "1.JPG"]:
        file = tmp_path / "pets/red" / name
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2])
        assert f"{name}: the image is truncated" in weft("train", "pets", status=1).err
        file.write_bytes(whole)
    Image.new("1", (9000, 9000)).save("pets/red/huge.png")
    assert "9000 by 9000 pixels, and the limit" in weft("train", "pets", status=1).err
    Image.new("RGB", (4, 4)).save("pets/red/a.gif")
    assert "a.gif: it is a GIF image" in weft("train", "pets", status=1).err
    (tmp_path / "pets/red/loop").symlink_to("..")
    assert "8 deep" in weft("train", "pets", status=1).err


def test_a_model_remembers_the_encoding_of_its_table(weft, tmp_path):
    text = "x,pet\n" + "".join(f"{x:.2f},{'猫犬'[y]}\n" for x, y in zip(X[:, 0], Y, strict=True))
    (tmp_path / "a.csv").write_bytes(text.encode("shift_jis"))
    assert "--encoding" in weft("train", "a.csv", status=1).err
    assert "iconv -l" in weft("train", "a.csv", "--encoding", "klingon", status=2).err
    weft("train", "a.csv", "--encoding", "Shift_JIS", "--epochs", 20, "--out", "model")
    rows = rows_of(weft("predict", "model", "a.csv").out)
    assert [(row["prediction"], row["pet"]) for row in rows] == [("猫", "猫"), ("犬", "犬")] * 40


def test_a_pytorch_file_is_named(weft):
    torch = pytest.importorskip("torch")
    torch.save({"w": torch.ones(2)}, "m.pt")
    with pytest.raises(ValueError, match="PyTorch file"):
        wf.load("m.pt")
    assert "PyTorch file" in weft("train", "m.pt", status=1).err


def test_shards_are_read_by_their_index(tmp_path):
    safetensors.numpy.save_file({"a": X, "b": Y}, tmp_path / "one.safetensors")
    safetensors.numpy.save_file({"c": Y[:3]}, tmp_path / "two.safetensors")
    files = {"a": "one.safetensors", "b": "one.safetensors", "c": "two.safetensors"}

    def load(**changes):
        index = tmp_path / "model.safetensors.index.json"
        index.write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": files | changes}))
        return wf.load(index)

    assert {name: value.tolist() for name, value in load().items()} == {
        "a": X.tolist(),
        "b": Y.tolist(),
        "c": [0, 1, 0],
    }
    with pytest.raises(OSError, match=r"three\.safetensors"):
        load(d="three.safetensors")
    with pytest.raises(ValueError, match="does not have it"):
        load(d="two.safetensors")
    with pytest.raises(ValueError, match="beside the index"):
        load(c="../two.safetensors")
    safetensors.numpy.save_file({"a": Y, "c": Y}, tmp_path / "two.safetensors")
    with pytest.raises(ValueError, match="another shard"):
        load()


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<u2", "?"])
@pytest.mark.parametrize("order", "CF")
def test_large_arrays_arrive_whole(tmp_path, dtype, order):
    array = np.random.default_rng(5).integers(0, 3, (701, 503, 3)).astype(dtype, order=order)
    np.savez_compressed(tmp_path / "a.npz", a=array)
    np.testing.assert_array_equal(wf.load(tmp_path / "a.npz")["a"].numpy(), array)


@pytest.fixture
def peak_of(run_python):
    """The megabytes by which a statement raises the peak of a new process."""
    if sys.platform != "linux":
        pytest.skip("it reads /proc")

    def measure(statement):
        return float(
            run_python(f"""
                import re, weft as wf
                from weft._core import run_command
                peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
                before = peak()
                {statement}
                print((peak() - before) / 1024)
            """).split()[-1]
        )

    return measure


@pytest.mark.parametrize("name", ["a.safetensors", "a.npy", "a.npz"])
def test_loading_and_saving_take_the_files_size(tmp_path, peak_of, name):
    path = str(tmp_path / name)
    wf.save(path, {"a": wf.ones((16, 1 << 20), device="cpu")})
    assert 60 < peak_of(f"wf.save({path!r}, wf.load({path!r}, device='cpu'))") < 80


def test_many_categories_and_many_classes_take_little_memory(tmp_path, peak_of):
    table, model = str(tmp_path / "a.csv"), str(tmp_path / "model")
    codes = np.random.default_rng(6).integers(0, 1000, (30_000, 3))
    (tmp_path / "a.csv").write_text(
        "a,b,c,y\n" + "".join(f"a{a},b{b},c{c},k{i % 5000}\n" for i, (a, b, c) in enumerate(codes))
    )
    train = ["train", table, "--model", "linear(4)", "--epochs", "1", "--out", model, "--device", "cpu"]
    assert peak_of(f"assert run_command({train}) == 0") < 100  # the flags alone would take 343
    (tmp_path / "a.csv").write_text("a,b,c\n" + "a1,b2,c3\n" * 3000)
    predict = ["predict", model, table, "--out", "/dev/null", "--device", "cpu"]
    assert peak_of(f"assert run_command({predict}) == 0") < 60  # its text alone would take 180
