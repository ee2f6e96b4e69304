from support import node


def test_a_damaged_bearing_on_a_serial_stream_is_raised_after_a_change_of_speed_that_is_not(
    tmp_path, spawn, start_agent
):
    port, config = tmp_path / "tty", tmp_path / "oddwatch.toml"
    config.write_text(f'[[serial]]\nport = "{port}"\nsample_rate = 2000\n')
    agent = start_agent("-c", config)
    node.wait_for_report(agent)
    script = "--faster-at", "400s", "--damage-at", "700s", "--for", "760s", "--speed", "inf"
    assert spawn("oddwatch-sim", "vibration", "--port", port, *script).wait() == 0
    agent.wait_for_output("RAISED")
    agent.stop()
    first, history = node.alerts(agent)[0], node.history(agent)
    assert "band_500_750hz" in " ".join(first["channels"])
    assert (len(history[0].channels), 750 <= node.recorded(agent) <= 760) == (31, True)
