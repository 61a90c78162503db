"""The benchmark's verdicts and files, and that its contenders compute the same things."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from bench import report, results, verdicts
from bench.cases import VARIED
from bench.chart import chart, training_groups
from bench.process import ROOT
from bench.results import Results
from bench.zoo import report as zoo_report

CARD = {"device": "cuda", "gpu": "Card <1> & co", "driver": "1", "cpu": "Host"}


def timed(microseconds, loss=1.0, run="first", **more):
    return {"median_us": microseconds, "loss": loss, "run": run, **more}


def run_bench(*arguments):
    command = [sys.executable, "-m", "bench", "run", "--device", "cpu", "--quick", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_a_ratio_is_against_the_fastest_peer_that_works_the_same_way():
    figures = {
        "weft": timed(5),
        "weft-step": timed(50),
        "jax-scan": timed(20),
        "jax-jit": timed(90),
        "torch-graph": timed(40, run="second"),
    }
    measured = Results(CARD, {"sine64": figures})
    fit, step = verdicts.races(measured)
    assert (fit.peer, fit.ratio, fit.target, fit.met) == ("jax-scan", 4, 3, True)
    assert (step.peer, step.ratio, step.target, step.met) == ("torch-graph", 0.8, 2.5, False)
    assert (fit.side_by_side, step.side_by_side) == (True, False)
    assert "A peer wins these:\n\n- `sine64`, one call a batch: torch-graph\n" in report.tables([measured])
    assert "** `sine64`, one call a batch (torch-graph, 0.80" in report.page([measured], "chart.svg")
    texts = [element.text for element in ElementTree.fromstring(chart([(measured.title, [fit, step])]))]
    assert {CARD["gpu"], f"4.00{report.TIMES}", f"0.80{report.TIMES}†"} <= set(texts)
    brief = chart(training_groups([measured]))
    assert (f"4.00{report.TIMES}" in brief, f"0.80{report.TIMES}" in brief) == (True, False)


@pytest.mark.parametrize("loss", [1.01, float("nan")])
def test_a_wrong_result_is_a_problem_and_gets_no_ratio(loss):
    measured = Results(CARD, {"xor": {"weft": timed(1, loss), "jax-scan": timed(20)}})
    assert verdicts.races(measured) == []
    assert list(verdicts.problems(measured)) == [f"xor: the loss differs: weft {loss}, jax-scan 1.0"]


def test_the_geometric_mean_needs_every_varied_model():
    times = dict(zip(VARIED, (1, 2, 4, 8, 16), strict=True))
    cases = {name: {"weft": timed(1), "jax-scan": timed(time)} for name, time in times.items()}
    assert verdicts.varied_mean(Results(CARD, cases)) == pytest.approx(4)
    del cases["odd"]
    assert verdicts.varied_mean(Results(CARD, cases)) is None


def test_limits_compare_whole_epochs_and_the_better_device():
    cases = {
        "grow-mlp": {"weft": timed(10, first_call_s=1, peak_mib=2)},
        "grow-rows": {"weft": timed(15, first_call_s=2, peak_mib=8)},
        "auto-xor": {
            "weft": {"empty_cache_s": 3},
            "weft-cpu": {"empty_cache_s": 2},
            "weft-auto": {"empty_cache_s": 2.2, "device": "cpu"},
        },
    }
    found = [(limit.value, limit.met) for limit in verdicts.limits(Results(CARD, cases), [])]
    assert found == [(1.1, True), (15, False), (4, True), (2, True)]


def test_a_sweep_is_summed_up_and_a_network_has_limits():
    cases = {
        "sweep-2-last-fwd": {"weft": timed(1), "torch-graph": timed(8)},
        "sweep-33-first-bwd": {"weft": timed(2), "torch-graph": timed(1)},
        "resnet18-bf16": {
            "weft": timed(1, 1.005, start_s=9, restart_s=4, peak_mib=700),
            "torch-graph": timed(2, peak_mib=800),
        },
    }
    measured = Results(CARD, cases)
    assert [race.case for race in verdicts.races(measured)] == ["resnet18-bf16"]
    summary = f"mean is 2.00{report.TIMES}. The worst is `sweep-33-first-bwd`, at 0.50{report.TIMES}"
    assert summary in report.section(measured, [])
    found = [(limit.value, limit.limit) for limit in verdicts.limits(measured, [])]
    assert found == [(9, 20), (4, 3), (700, 800)]


def test_an_update_replaces_only_its_own_figures(tmp_path):
    path, other_card = tmp_path / "figures.json", CARD | {"gpu": "Other"}
    failure = {"error": "timed out"}
    results.update(path, Results(CARD, {"xor": {"weft": timed(1), "jax-scan": timed(2)}}))
    results.update(path, Results(other_card, {"xor": {"weft": timed(3)}}))
    results.update(path, Results(CARD, {"xor": {"weft": failure, "jax-scan": failure}}))
    assert results.load(path) == [
        Results(CARD, {"xor": {"weft": failure, "jax-scan": timed(2)}}),
        Results(other_card, {"xor": {"weft": timed(3)}}),
    ]


def test_rounds_keep_each_contenders_best_and_any_failure_of_wefts():
    measured, failed = Results({"device": "cpu"}), {"error": "timed out"}
    rounds = {
        "weft": [timed(3), timed(2), timed(4)],
        "jax-scan": [failed, timed(9), timed(8), failed],
        "weft-step": [timed(3), failed, timed(2)],
    }
    for contender, each in rounds.items():
        for figures in each:
            measured.put_if_faster("xor", contender, figures)
    assert measured.cases["xor"] == {"weft": timed(2), "jax-scan": timed(8), "weft-step": failed}


def test_the_page_shows_the_current_figures():
    zoo = zoo_report.load(zoo_report.CURRENT)
    assert (ROOT / "bench/zoo/results.md").read_text() == zoo_report.page(zoo)
    expected = report.page(results.load(results.CURRENT), "performance.svg", zoo_report.overview(zoo))
    assert (ROOT / "docs/performance.md").read_text() == expected, "Run `python -m bench record`."
    tables = report.tables(results.load(results.CURRENT))
    assert (ROOT / "bench/results.md").read_text() == tables
    assert "arget" not in expected + tables


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
class TestRunning:
    def test_weft_and_pytorch_reach_the_same_losses(self, tmp_path):
        pytest.importorskip("torch")
        names, path = ["sine64", *VARIED, "dense8", "bmm-grad", "mixture-f64"], tmp_path / "figures.json"
        contenders = ["weft", "weft-step", "torch-eager"]
        done = run_bench("--case", *names, "--contender", *contenders, "--out", path)
        assert done.returncode == 0, done.stdout + done.stderr
        races = verdicts.races(results.load(path)[0])
        assert [race.case for race in races] == [*names, "sine64"]

    def test_the_softmax_cases_agree_after_a_warm_up(self, tmp_path):
        pytest.importorskip("jax")
        path, contenders = tmp_path / "figures.json", ["weft", "jax-jit"]
        options = ["--warm-up", "2", "--cache", tmp_path / "cache", "--out", path]
        done = run_bench("--case", "softmax-32x32", "--contender", *contenders, *options)
        assert done.returncode == 0, done.stdout + done.stderr
        assert len(verdicts.races(results.load(path)[0])) == 2
        assert any((tmp_path / "cache/jax").iterdir())

    def test_a_timeout_is_recorded_and_the_run_goes_on(self, tmp_path):
        path = tmp_path / "figures.json"
        done = run_bench("--case", "sine*", "--contender", "weft", "--timeout", "0", "--out", path)
        assert done.returncode == 1
        assert list(verdicts.problems(results.load(path)[0])) == [
            f"sine{width}, weft: timed out" for width in (128, 256, 64)
        ]

    def test_an_unknown_case_is_refused_with_the_choices(self):
        done = run_bench("--case", "sine65")
        assert done.returncode == 2
        assert "nothing matches 'sine65'; choose from xor, sine64" in done.stderr
