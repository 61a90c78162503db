"""Runs the Python examples briefly, and checks that they learn."""

import math
import re
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def figures_of(example, steps, device, *options):
    """The decimal numbers in each line that it prints."""
    command = [sys.executable, EXAMPLES / example, f"--steps={steps}", f"--device={device}", *options]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [[float(number) for number in re.findall(r"-?\d+\.\d+", line)] for line in lines]


def test_burgers_comes_near_the_exact_solution(device):
    (first_loss, last_loss), *errors = figures_of("burgers.py", 2000, device)
    assert last_loss < first_loss / 2
    # Keeping the initial values would be off by 0.2 to 0.4.
    assert [t for t, _ in errors] == [0.25, 0.5, 1]
    assert max(error for _, error in errors) < 0.1


def test_the_ensemble_fits_its_data_and_doubts_elsewhere(device):
    losses, (x, mean, spread), (_, _, spread_far_away) = figures_of("ensemble.py", 150, device)
    assert losses[1] < losses[0] / 20
    assert mean == pytest.approx(math.sin(3 * x), abs=0.1)
    assert 0 < 5 * spread < spread_far_away


def test_the_neural_ode_learns_the_pendulum(device):
    (before, _), (after, steps) = figures_of("neural_ode.py", 200, device)
    assert after < before / 100
    assert 3 < steps < 50


def test_the_gaussian_process_finds_the_noise_and_doubts_far_away(device):
    (_, _, noise), (x, mean, spread), (_, _, spread_far_away) = figures_of("gaussian_process.py", 100, device)
    assert noise == pytest.approx(0.1, rel=0.2)
    assert mean == pytest.approx(math.sin(3 * x), abs=0.08)
    assert 0 < 10 * spread < spread_far_away


def test_the_fourier_operator_carries_over_to_a_finer_grid(device):
    coarse, fine = figures_of("fourier_operator.py", 200, device)
    for error, unchanged in (coarse, fine):
        assert error < unchanged / 4


def test_the_hash_grid_comes_to_show_the_image(device):
    ((before, after),) = figures_of("hash_grid.py", 200, device, "--batch-size=2048", "--rows=4096")
    assert before < 10 and after > 18


def test_a_resnet_learns_its_batch(device):
    ((first, last, _),) = figures_of("resnet.py", 3, device, "--size=40", "--batch-size=4")
    assert last < first / 2


def test_the_gpt_learns_more_than_the_frequencies_of_letters(device):
    files = sorted(EXAMPLES.parent.glob("docs/*.md"))
    text = b"".join(path.read_bytes() for path in files)
    shares = [text.count(byte) / len(text) for byte in set(text)]
    sizes = ["--layers=1", "--width=64", "--heads=2", "--context=16", "--batch-size=16"]
    (_, held_out), *_ = figures_of("gpt.py", 400, device, *sizes, *files)
    assert held_out < -sum(share * math.log(share) for share in shares) - 0.3


def test_ppo_keeps_the_pole_up_far_longer_than_chance(device):
    (untrained,), *_, (trained,) = figures_of("ppo.py", 12, device)
    assert untrained < 40
    assert trained > 100


def test_the_graph_network_beats_the_best_guess_without_edges(device):
    (without_edges,), (with_edges,) = figures_of("graph.py", 40, device)
    assert with_edges > without_edges + 0.15


def on_the_hub(model):
    """The option that names it. Without a network, and without a copy in the cache, the test is skipped."""
    try:
        hf_hub_download(model, "model.safetensors")
    except LocalEntryNotFoundError:
        pytest.skip(f"{model} cannot be downloaded")
    return f"--model={model}"


def test_a_pretrained_encoder_learns_to_tell_two_files_apart(device, tmp_path):
    model = on_the_hub("sentence-transformers/all-MiniLM-L6-v2")
    places = "house", "garden", "river", "market", "school", "harbour", "station", "forest", "bridge", "farm"
    for name, things in [
        ("animals", "cat dog horse goat duck fox"),
        ("tools", "saw drill axe spade file rake"),
    ]:
        lines = (f"There is a {thing} near the {place}." for thing in things.split() for place in places)
        (tmp_path / name).write_text("\n".join(lines))
    (guessing,), (tuned,) = figures_of("fine_tune.py", 15, device, model, *tmp_path.iterdir())
    assert tuned > guessing + 0.2


def test_lora_lowers_the_loss_of_a_pretrained_decoder(device):
    model = on_the_hub("distilbert/distilgpt2")
    options = model, "--context=16", "--batch-size=4", EXAMPLES / "data/penguins.csv"
    (before,), (after,), *_ = figures_of("lora.py", 6, device, *options)
    assert after < before - 0.2
