"""The two networks from end to end: trained in torch, then run as the device runs them."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT, FAILED, Readings
from oddwatch.detectors.models import Models, graph_of, self_test, weights_of
from oddwatch.detectors.steps import LIMIT, WINDOW
from oddwatch.engine import DETECTORS, NETWORKS, Engine, Trained, Tuning
from support.engine import row, waking

torch = pytest.importorskip("torch")

from oddwatch_export.networks import cheb_ma, readout, vae4as  # noqa: E402
from oddwatch_export.networks.descent import go_on_from  # noqa: E402
from oddwatch_export.networks.fit import fit_models  # noqa: E402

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


def alerts(models, readings, networks=NETWORKS):
    """What the engine raises with these networks alone."""
    off = Tuning(gains=dict.fromkeys(set(DETECTORS) - set(networks), 0.0))
    return waking(Engine("n", trained={"s": Trained(off, models)}).feed(readings))


def request(models, readings, healthy=True):
    running, seen = Models(models), set()
    for start in range(0, len(readings), 100):
        running.score(readings[start : start + 100])
        running.track_drift(np.full(100, healthy))
        seen.add(running.request)
    return "rebuild" if "rebuild" in seen else running.request


@pytest.fixture(scope="module")
def pump_models():
    return fit_models(pump(2000, 0)).models


@pytest.fixture(scope="module")
def press_models():
    return fit_models(press(2000, 0, 17)).models


def test_later_healthy_readings_raise_nothing(pump_models, press_models):
    assert alerts(pump_models, pump(9000, 1)) == alerts(press_models, press(9000, 1, 17)) == []


@pytest.mark.parametrize("channel", range(3))
def test_a_channel_that_is_in_range_but_disagrees_is_named(pump_models, channel):
    readings = pump(300, 1)
    readings.values[100:, channel] = np.median(readings.values[:, channel])
    assert readings.channels[channel] in alerts(pump_models, readings, ["vae4as"])[0].channels


def test_vae4as_sees_a_creep_that_no_pair_of_channels_shows():
    def mixer(rows, seed, creep=0.0):
        rng = np.random.default_rng(seed)
        feeds = rng.normal(10, 1, (rows, 4))
        return sensor(*feeds.T, feeds.sum(1) + rng.normal(0, 0.1, rows) - creep * (np.arange(rows) / DAY - 20).clip(0))

    models, leaking = fit_models(mixer(14 * DAY, 0)).models, mixer(60 * DAY, 1, creep=0.01)
    assert Engine("n").feed(leaking) == []
    raised, *later = Engine("n", trained={"s": Trained(models=models)}).feed(leaking)
    assert 20 < row(raised, leaking) / DAY < 40
    assert "cleared" not in [alert.state for alert in later]


def rooms(days, seed, shift=0):
    """A room on a timer, and a channel that has nothing to do with it."""
    return sensor(room(days, seed, shift).values[:, 0], np.random.default_rng(seed + 9).normal(size=days * DAY))


def test_a_level_that_is_normal_at_night_is_not_at_noon_and_summer_time_is_no_fault():
    models, cold = fit_models(rooms(9, 0)).models, rooms(3, 1)
    cold.values[DAY:, 0] = np.random.default_rng(0).normal(17, 0.1, 2 * DAY)
    assert alerts(models, cold, ["vae4as"])[0].channels[0] == "speed"
    assert alerts(models, rooms(5, 1, -6)) == alerts(models, rooms(5, 1, 6)) == []


def press(rows, seed, cycle):
    phase = np.arange(rows) / cycle
    force = np.sin(2 * np.pi * phase) + 0.6 * np.sin(6 * np.pi * phase + 1)
    return sensor(force + np.random.default_rng(seed).normal(0, 0.05, rows))


@pytest.mark.parametrize("cycle", [17, 300])
def test_cheb_ma_sees_a_wrong_shape_inside_the_usual_range_whatever_the_cycle(cycle):
    models, readings = fit_models(press(12_000, 0, cycle)).models, press(4000, 1, cycle)
    assert alerts(models, readings) == []
    readings.values[3000 : 3000 + cycle] = readings.values[3000 : 3000 + cycle][::-1].copy()
    assert 3000 <= row(alerts(models, readings, ["cheb_ma"])[0], readings) < 3000 + 2 * cycle


def test_cheb_ma_foretells_a_channel_from_its_neighbour():
    def pipe(rows, seed):
        inflow = np.convolve(np.random.default_rng(seed).normal(size=rows + 45), np.hanning(40), "valid")
        inflow += np.random.default_rng(seed).normal(0, 0.5, len(inflow))
        return sensor(inflow[6:], inflow[:-6])

    fitted, blocked = fit_models(pipe(4000, 0)), pipe(1500, 1)
    assert alerts(fitted.models, blocked, ["cheb_ma"]) == []
    blocked.values[1000:, 1] = pipe(500, 2).values[:, 1]
    assert "current" in alerts(fitted.models, blocked, ["cheb_ma"])[0].channels


def test_a_network_with_nothing_to_add_is_left_out():
    fitted = fit_models(sensor(np.random.default_rng(0).normal(size=3000)))
    assert fitted.models is None
    assert [note.partition(":")[0] for note in fitted.notes] == ["VAE4AS is left out", "Cheb-MA is left out"]


def test_a_code_for_no_reading_raises_nothing_about_the_other_channels(pump_models):
    readings = pump(1000, 1)
    readings.values[[300, 500, 501, 502], 0] = -9999
    assert [alert for alert in alerts(pump_models, readings) if alert.kind != "fault"] == []


def test_the_seasons_are_no_fault():
    rng, rows = np.random.default_rng(0), np.arange(90 * DAY)
    weather = np.interp(rows / DAY, np.arange(91), rng.normal(0, 1.5, 91))
    air = rows / DAY / 5 + weather + 2 * np.sin(rows * 2 * np.pi / DAY)
    readings = sensor(air + rng.normal(0, 0.1, len(rows)), 60 - weather + rng.normal(0, 1, len(rows)))
    assert alerts(fit_models(readings[: 10 * DAY]).models, readings) == []


def test_healthy_running_is_no_drift_but_in_time_it_replaces_the_window(pump_models):
    assert request(pump_models, pump(1000, 1)) is None
    assert request(pump_models, pump(30_000, 1)) == "update"


def test_a_small_lasting_shift_is_drift_unless_it_is_inside_an_incident(pump_models):
    readings = pump(1500, 1)
    readings.values[:, 1] += 0.04
    assert request(pump_models, readings) == "rebuild"
    assert request(pump_models, readings, healthy=False) is None
    off = Tuning(gains=dict.fromkeys(DETECTORS, 0.0))
    (engine := Engine("n", trained={"s": Trained(off, pump_models)})).feed(readings)
    assert "current" in engine.status()[0].notices[0].partition(" has drifted")[0]


def test_scores_and_requests_depend_on_neither_batching_nor_a_restart(pump_models):
    readings, whole = pump(2500, 1), Models(pump_models)
    expected = whole.score(readings)
    whole.track_drift(np.ones(len(readings), bool))
    running, parts = Models(pump_models), []
    for start in range(0, len(readings), 7):
        parts.append(running.score(readings[start : start + 7]))
        running.track_drift(np.ones(7, bool))
        if start == 497:
            saved, running = running.snapshot(), Models(pump_models)
            running.restore(saved)
    np.testing.assert_allclose(np.concatenate(parts), expected, atol=1e-3)
    assert running.request == whole.request == "update"
    with pytest.raises(OddwatchError, match="damaged"):
        running.restore(saved[:-1])


def test_a_change_of_unit_changes_next_to_nothing(pump_models):
    def converted(readings):
        return replace(readings, values=1000 * readings.values + 1e9)

    scores = Models(fit_models(converted(pump(2000, 0))).models).score(converted(pump(500, 1)))
    np.testing.assert_allclose(scores, Models(pump_models).score(pump(500, 1)), atol=0.25)


@pytest.mark.parametrize("name", NETWORKS)
def test_the_kept_graphs_agree_with_torch_on_ordinary_flat_and_extreme_inputs(pump_models, press_models, name):
    models, network, shape = {
        "vae4as": (pump_models, vae4as.Vae(3), (11,)),
        "cheb_ma": (press_models, cheb_ma.ChebMa(1), (1, WINDOW)),
    }[name]
    go_on_from(network, weights_of(models, name))
    noise = np.random.default_rng(0).normal(size=(100, *shape))
    batch = np.concatenate([noise, 0 * noise, LIMIT + 0 * noise, LIMIT * np.sign(noise)]).astype(np.float32)
    with torch.no_grad():
        expected = network(torch.from_numpy(batch))
    for ours, theirs in zip(graph_of(models, name)(batch), expected if name == "vae4as" else [expected], strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-3, atol=1e-3, equal_nan=False)


def test_the_latent_space_carries_the_speed(pump_models):
    latents = np.array(pump_models.spec.vae4as.drift.latents)[:4]
    assert latents.std(1).max() > 0.3


def test_the_graphs_hold_no_local_path(pump_models):
    for content in pump_models.files.values():
        assert b".py" not in content
        assert bytes(Path(__file__).parents[2]) not in content


def test_the_self_test_refuses_what_does_not_belong_together(pump_models, press_models):
    self_test(pump_models)
    files, spec, other = pump_models.files, pump_models.spec, fit_models(pump(900, 1)).models
    for broken, cause in [
        (replace(pump_models, files=files | {"vae4as.weights": other.files["vae4as.weights"]}), "fails its self-test"),
        (replace(pump_models, files=files | {"vae4as.sample": b"\xc1"}), "do not fit"),
        (replace(pump_models, files={}), "missing"),
        (replace(press_models, files=press_models.files | {"cheb_ma.weights": b"\x80"}), "failed to run"),
        (replace(pump_models, spec=msgspec.structs.replace(spec, channels=("a",))), "number of channels"),
    ]:
        with pytest.raises(OddwatchError, match=cause):
            self_test(broken)


def test_an_update_goes_on_from_the_deployed_weights(press_models):
    update, rebuild = (fit_models(press(2000, 2, 17), previous=previous) for previous in (press_models, None))
    assert update.curves["cheb_ma"][0] < 0.8 * rebuild.curves["cheb_ma"][0]
    assert update.models != press_models


def test_the_same_seed_gives_the_same_files(press_models):
    assert fit_models(press(2000, 0, 17)).models == press_models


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
    assert fitted.notes[:2] == [
        "The networks leave out extra: it is constant, or nearly.",
        "The networks leave out more: it is missing from much of the history.",
    ]
    later = pump(600, 1)
    assert alerts(fitted.models, later) == []
    later.values[300:, 0] += 1
    assert "speed" in alerts(fitted.models, later)[0].channels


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


def test_held_out_errors_show_the_stretch_that_is_unlike_the_others():
    x = np.random.default_rng(0).normal(size=(900, 1))
    errors = readout.solve(x, x * np.repeat([1, 1, 3], 300)[:, None], 3).errors
    assert abs(errors[600:]).mean() == pytest.approx(2 * abs(x[600:]).mean(), rel=0.01)
