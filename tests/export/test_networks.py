"""The two networks from end to end: trained in torch, then run as the device runs them."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT, FAILED, Readings
from oddwatch.detectors.models import Models, self_test
from oddwatch.detectors.runtime import Graph
from oddwatch.detectors.steps import LIMIT, WINDOW

torch = pytest.importorskip("torch")

from oddwatch_export.networks import cheb_ma, graphs, vae4as  # noqa: E402
from oddwatch_export.networks.fit import fit_models, seeded  # noqa: E402

VAE4AS, CHEB_MA = range(2)
BAR = 1.5
DAY = 144  # readings, ten minutes apart


def sensor(*columns):
    names = ("speed", "current", "flow", "extra", "more")[: len(columns)]
    return Readings("s", names, 1.7e9 + 600.0 * np.arange(len(columns[0])), np.column_stack(columns))


def pump(rows, seed):
    """Three channels that follow one speed."""
    rng = np.random.default_rng(seed)
    speed = np.repeat(rng.permuted(np.tile([0.6, 0.8, 1.0], (rows, 1)), axis=1), 23)[:rows]
    return sensor(*(mean + rng.normal(0, 0.005, rows) for mean in (speed, speed**2, 2 - speed)))


def room(days, seed, shift=0):
    """Heated by a timer."""
    heating = np.convolve((np.arange(days * DAY + 5) + shift) % DAY > DAY / 3, np.ones(6) / 6, "valid")
    return sensor(17 + 4 * heating + np.random.default_rng(seed).normal(0, 0.1, days * DAY))


def peaks(models, readings):
    """[channel, detector]."""
    return np.nanmax(Models(models).score(readings.with_channels(models.spec.channels)), axis=0)


def request(models, readings, healthy=True):
    running, seen = Models(models), set()
    for start in range(0, len(readings), 100):
        running.score(readings[start : start + 100])
        running.track_drift(np.full(100, healthy))
        seen.add(running.request)
    return "rebuild" if "rebuild" in seen else running.request


@pytest.fixture(scope="module")
def pump_models():
    return fit_models(pump(900, 0)).models


@pytest.fixture(scope="module")
def room_models():
    return fit_models(room(9, 0)).models


def test_later_healthy_readings_stay_under_the_bar(pump_models, room_models):
    assert 0.4 < peaks(pump_models, pump(9000, 1)).max() < BAR
    assert 0.4 < peaks(room_models, room(60, 1)).max() < BAR


@pytest.mark.parametrize("channel", range(3))
def test_a_channel_that_is_in_range_but_disagrees_is_the_one_named(pump_models, channel):
    readings = pump(300, 1)
    readings.values[100:, channel] = np.median(readings.values[:, channel])
    scores = peaks(pump_models, readings)[:, VAE4AS]
    assert scores[channel] > BAR
    assert scores.argmax() == channel


def test_a_level_that_is_normal_at_night_is_not_at_noon(room_models):
    readings = room(3, 1)
    readings.values[DAY:] = np.random.default_rng(0).normal(17, 0.1, (2 * DAY, 1))
    assert peaks(room_models, readings)[0, VAE4AS] > BAR


@pytest.mark.parametrize("hours", [-1, 1])
def test_summer_time_is_no_fault(room_models, hours):
    assert peaks(room_models, room(5, 1, shift=6 * hours)).max() < BAR


def test_cheb_ma_sees_a_wrong_shape_inside_the_usual_range(room_models):
    readings = room(3, 1)
    readings.values[DAY:, 0] = 19 + 2 * np.sin(np.arange(2 * DAY))
    assert peaks(room_models, readings)[0, CHEB_MA] > BAR


def test_the_seasons_are_no_fault():
    rng, rows = np.random.default_rng(0), np.arange(90 * DAY)
    weather = np.interp(rows / DAY, np.arange(91), rng.normal(0, 1.5, 91))
    readings = sensor(rows / DAY / 5 + weather + 2 * np.sin(rows * 2 * np.pi / DAY) + rng.normal(0, 0.1, len(rows)))
    assert peaks(fit_models(readings[: 10 * DAY]).models, readings).max() < BAR


def test_daily_cycles_are_no_drift_but_in_time_they_replace_the_window(pump_models, room_models):
    assert request(room_models, room(5, 1)) is None
    assert request(room_models, room(200, 1)) == "update"
    assert request(pump_models, pump(30_000, 1)) == "update"


def test_a_small_lasting_shift_is_drift_unless_it_is_inside_an_incident(pump_models):
    readings = pump(800, 1)
    readings.values[:, 1] += 0.04
    assert request(pump_models, readings) == "rebuild"
    assert request(pump_models, readings, healthy=False) is None


def test_scores_and_requests_depend_on_neither_batching_nor_a_restart(pump_models):
    readings, whole = pump(1000, 1), Models(pump_models)
    expected = whole.score(readings)
    whole.track_drift(np.ones(len(readings), bool))
    running, parts = Models(pump_models), []
    for start in range(0, len(readings), 7):
        parts.append(running.score(readings[start : start + 7]))
        running.track_drift(np.ones(7, bool))
        if start == 497:
            saved, running = running.snapshot(), Models(pump_models)
            running.restore(saved)
    np.testing.assert_allclose(np.concatenate(parts), expected, atol=1e-4)
    assert running.request == whole.request == "update"
    with pytest.raises(OddwatchError, match="damaged"):
        running.restore(saved[:-1])


def test_a_change_of_unit_changes_next_to_nothing(room_models):
    def converted(readings):
        return replace(readings, values=1000 * readings.values + 1e9)

    models = fit_models(converted(room(9, 0))).models
    np.testing.assert_allclose(peaks(models, converted(room(5, 1))), peaks(room_models, room(5, 1)), atol=0.25)


@pytest.mark.parametrize("name", ["vae4as", "cheb_ma"])
def test_onnx_agrees_with_torch_on_ordinary_flat_and_extreme_inputs(pump_models, name):
    network, width = (vae4as.Vae(3, 3, 4, context=2), 11) if name == "vae4as" else (cheb_ma.ChebMa(), WINDOW)
    graph = pump_models.files[f"{name}.onnx"]
    assert graphs.load_weights(network.eval(), graph)
    noise = np.random.default_rng(0).normal(size=(100, width))
    flat = np.linspace(-LIMIT, LIMIT, 33)[:, None] * np.ones(width)
    batch = np.concatenate([noise, flat, flat + 1e-6 * noise[:33], LIMIT * np.sign(noise), LIMIT * np.eye(width)])
    with torch.no_grad():
        expected = network(torch.from_numpy(batch).float())
    expected = expected if name == "vae4as" else [expected]
    for ours, theirs in zip(Graph(name, graph)(batch.astype(np.float32)), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-4, atol=1e-4, equal_nan=False)


def test_the_latent_space_carries_the_speed(pump_models):
    latents = np.array(pump_models.spec.vae4as.drift.latents)[:4]
    assert latents.std(1).max() > 0.3


def test_the_graphs_hold_no_local_path(pump_models):
    for content in pump_models.files.values():
        assert b".py" not in content
        assert bytes(Path(__file__).parents[2]) not in content


def test_the_self_test_refuses_what_does_not_belong_together(pump_models, room_models):
    self_test(pump_models)
    files, spec = pump_models.files, pump_models.spec
    for broken, cause in [
        (
            replace(pump_models, files=files | {"cheb_ma.onnx": room_models.files["cheb_ma.onnx"]}),
            "fails its self-test",
        ),
        (replace(pump_models, files=files | {"vae4as.sample": b"\xc1"}), "do not fit"),
        (replace(pump_models, files={}), "missing"),
        (replace(pump_models, spec=room_models.spec), "failed to run"),
        (replace(pump_models, spec=msgspec.structs.replace(spec, channels=("a",))), "number of channels"),
    ]:
        with pytest.raises(OddwatchError, match=cause):
            self_test(broken)


def test_an_update_goes_on_from_the_deployed_weights(pump_models):
    update, rebuild = (fit_models(pump(900, 2), previous=previous) for previous in (pump_models, None))
    for curve in ("vae4as", "cheb_ma forecast"):
        assert update.curves[curve][0] < rebuild.curves[curve][0] / 2
    assert update.models != pump_models


def test_the_same_seed_gives_the_same_files(room_models):
    assert fit_models(room(9, 0)).models == room_models


def test_a_messy_history_trains_and_the_notes_say_what_is_left_out():
    rng, clean = np.random.default_rng(0), pump(900, 0)
    patchy = np.where(np.arange(900) < 300, rng.normal(size=900), ABSENT)
    values = np.column_stack([clean.values, np.full(900, 7.0), patchy])
    values[200, 0], values[300:303, 1] = 1e300, FAILED
    times = clean.times + rng.uniform(-60, 60, 900) + 86_400 * (np.arange(900) > 450)
    # Each channel arrives in a reading of its own, a second after the last.
    apart = np.where(np.tile(np.eye(5, dtype=bool), (900, 1)), values.repeat(5, axis=0), ABSENT)
    history = Readings("s", sensor(*values.T).channels, (times[:, None] + np.arange(5)).ravel(), apart)

    fitted = fit_models(history, anomalies=[history[:400], history[:3]])
    assert fitted.models.spec.channels == ("speed", "current", "flow")
    assert fitted.notes == [
        "The networks leave out extra: it is constant, or nearly.",
        "The networks leave out more: it is missing from much of the history.",
    ]
    later = pump(600, 1)
    assert peaks(fitted.models, later).max() < BAR
    later.values[300:, 0] += 1
    assert peaks(fitted.models, later)[0].min() > BAR


def test_a_few_hundred_readings_are_enough():
    self_test(fit_models(pump(200, 0)).models)


@pytest.mark.parametrize(
    "history",
    [
        pump(1, 0)[:0],
        pump(150, 0),
        sensor(np.zeros(500)),
        sensor(np.full(500, ABSENT)),
        replace(pump(500, 0), times=np.zeros(500)),
        replace(pump(500, 0), times=np.arange(500) + 1e6 * (np.arange(500) // 20)),
    ],
    ids=["empty", "short", "constant", "absent", "one time", "all gaps"],
)
def test_with_too_little_to_learn_from_the_models_are_left_out_and_a_note_says_so(history):
    fitted = fit_models(history)
    assert fitted.models is None
    assert "VAE4AS and Cheb-MA are left out" in fitted.notes[-1]


def test_the_laplacian_is_the_papers_and_a_flat_frame_gives_no_nan():
    frames = np.random.default_rng(0).normal(size=(10, 20))
    adjacency = 1 / (1 + np.exp(-abs(np.corrcoef(frames))))
    scale = np.diag(adjacency.sum(1) ** -0.5)
    normalised = scale @ (np.diag(adjacency.sum(1)) - adjacency) @ scale
    np.testing.assert_allclose(cheb_ma.laplacian(torch.from_numpy(frames[None]))[0], normalised - np.eye(10), atol=1e-4)
    assert cheb_ma.laplacian(torch.ones(1, 10, 20)).isfinite().all()


@pytest.mark.parametrize(("order", "uses_graph"), [(1, False), (2, True), (3, True)])
def test_the_graph_counts_from_the_second_chebyshev_term(order, uses_graph):
    layer, nodes = cheb_ma.ChebyshevLayer(20, 20, order).eval(), torch.randn(1, 10, 20)
    assert layer(nodes, torch.eye(10)[None]).equal(layer(nodes, -torch.eye(10)[None])) != uses_graph


def test_the_modified_loss_is_lowest_when_real_windows_get_alpha():
    beliefs = torch.tensor([0.8, 0.9, 0.99])
    assert np.argmin([cheb_ma.discriminator_loss(real, torch.tensor(-9.0), 0.9) for real in beliefs.logit()]) == 1


def test_cross_validation_shows_the_fold_that_is_unlike_the_others():
    series = torch.sin(torch.arange(900) / 3)
    with seeded(0):
        series[600:] = 2 * torch.randn(300)
        errors = cheb_ma.cross_validate(series.unfold(0, WINDOW, 1), 3, cheb_ma.Recipe(iterations=40))
    assert errors[2] > 2 * max(errors[:2])
