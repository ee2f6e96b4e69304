import numpy as np
import pytest
from click.testing import CliRunner

from oddwatch.common.readings import Readings
from oddwatch_export.benchmark.nab_data import NabRecording
from oddwatch_export.benchmark.streams import GENERATED
from oddwatch_export.cli import main

torch = pytest.importorskip("torch")

from oddwatch_export.benchmark import cheb_ma, paper_cheb_ma, vae4as  # noqa: E402
from oddwatch_export.benchmark.paper_cheb_ma import Recipe  # noqa: E402


def test_sea_follows_the_papers_table():
    vectors, truth = GENERATED["Sea"].draw(np.random.default_rng(0))
    sums = vectors.sum(1)
    assert np.flatnonzero(truth)[::100].tolist() == [2000, 7000, 12_000]
    assert [sums[rows].min().round() for rows in np.s_[:2000, 5000:7000, 10_000:12_000]] == [10, 15, 10]
    assert [sums[rows].max().round() for rows in np.s_[2000:2100, 7000:7100]] == [3, 4]


def test_vae4as_finds_both_drifts_of_sea_and_takes_no_anomalous_sequence_for_one():
    prequential, pooled, found, false = vae4as.measure(GENERATED["Sea"], vae4as.Variant(), seed=0)
    assert min(prequential, pooled) >= 0.93
    assert (found, false) == (2, 0)


def test_the_prequential_g_mean_remembers_a_missed_sequence():
    truth = np.arange(1000) // 100 == 1
    assert vae4as.prequential_g_mean(truth, truth) == pytest.approx(1)
    assert vae4as.prequential_g_mean(np.zeros(1000, bool), truth) == 0


def test_cheb_ma_never_trains_on_a_labelled_row_and_finds_the_anomaly():
    values = np.sin(np.arange(2000) / 5)
    values[1500:1600] += 4
    recording = NabRecording(
        Readings("artificialWithAnomaly/art_daily_jumpsup.csv", ("value",), np.arange(2000.0), values[:, None]),
        [slice(1500, 1600)],
    )
    scores, learned = cheb_ma.errors(recording, Recipe(iterations=60), seed=0)
    assert not learned[1500:1629].any()
    point_f1, event_f1, nab = cheb_ma.best_figures(scores[:, cheb_ma.GENERATOR], recording)
    assert (point_f1 > 0.8, event_f1, nab > 90) == (True, 1, True)


@pytest.mark.parametrize("name", ["vae4as", "cheb_ma"])
def test_a_folder_without_the_data_is_a_clear_error(name, tmp_path):
    result = CliRunner().invoke(main, ["benchmark", name, str(tmp_path)])
    assert result.exit_code == 1
    assert "Cannot read" in result.output


def test_the_laplacian_is_the_papers_and_a_flat_frame_gives_no_nan():
    frames = np.random.default_rng(0).normal(size=(10, 20))
    adjacency = 1 / (1 + np.exp(-abs(np.corrcoef(frames))))
    scale = np.diag(adjacency.sum(1) ** -0.5)
    normalised = scale @ (np.diag(adjacency.sum(1)) - adjacency) @ scale
    np.testing.assert_allclose(
        paper_cheb_ma.laplacian(torch.from_numpy(frames[None]))[0], normalised - np.eye(10), atol=1e-4
    )
    assert paper_cheb_ma.laplacian(torch.ones(1, 10, 20)).isfinite().all()


@pytest.mark.parametrize(("order", "uses_graph"), [(1, False), (2, True), (3, True)])
def test_the_graph_counts_from_the_second_chebyshev_term(order, uses_graph):
    layer, nodes = paper_cheb_ma.ChebyshevLayer(20, 20, order).eval(), torch.randn(1, 10, 20)
    assert layer(nodes, torch.eye(10)[None]).equal(layer(nodes, -torch.eye(10)[None])) != uses_graph


def test_the_modified_loss_is_lowest_when_real_windows_get_alpha():
    beliefs = torch.tensor([0.8, 0.9, 0.99])
    assert np.argmin([paper_cheb_ma.discriminator_loss(real, torch.tensor(-9.0), 0.9) for real in beliefs.logit()]) == 1
