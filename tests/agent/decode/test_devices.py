"""Each make's other messages. They are model-written, with invented values."""

import json

import pytest

from oddwatch.common.readings import FAILED
from oddwatch.decode.settings import ChannelSettings, SensorSettings
from support.decoding import NOW, Probe

VENUS = "N/c0619ab1f2e3"
WATCHED = [
    ("zigbee2mqtt/lamp", {"state": "ON", "brightness": 215, "color_temp": 325, "color": {"x": 0.3, "y": 0.3}}, {}),
    ("zigbee2mqtt/button", {"action": None, "battery": 100, "voltage": 3000, "device_temperature": 27}, {}),
    (
        "zigbee2mqtt/valve",
        {
            "local_temperature": 19.5,
            "occupied_heating_setpoint": 21,
            "local_temperature_calibration": 0,
            "max_temp": 30,
        },
        {"local_temperature": 19.5},
    ),
    ("zigbee2mqtt/air", {"co2": 612, "pm25": 4, "voc_index": 90}, {"co2": 612, "pm25": 4, "voc_index": 90}),
    ("zigbee2mqtt/probe", {"temperature": 4, "device": {"networkAddress": 7, "model": "X"}}, {"temperature": 4}),
    ("zigbee2mqtt/probe/temperature", "4.5", {"value": 4.5}),
    ("zigbee2mqtt/probe/linkquality", "116", {}),
    ("zigbee2mqtt/lamp/set/brightness", "100", {}),
    ("zigbee2mqtt/bridge/health", {"os": {"memory_percent": 40}}, {}),
    ("attic/lamp", {"brightness": 215, "linkquality": 80}, {}),
    ("tele/tank/SENSOR", {"DS18B20-1": {"Id": "012033", "Temperature": 6.1}}, {"DS18B20-1.Temperature": 6.1}),
    ("tele/tank/SENSOR", {"COUNTER": {"C1": 52}, "ESP32": {"Temperature": 51}, "Switch1": "ON"}, {}),
    ("tank/tele/SENSOR", {"SR04": {"Distance": 61.2}}, {"SR04.Distance": 61.2}),
    ("tele/meter/SENSOR", {"SML": {"Total_in": 51.2, "Power_curr": 310}}, {"SML.Power_curr": 310}),
    ("stat/tank/RESULT", {"Dimmer": 40}, {}),
    ("stat/tank/STATUS10", {"StatusSNS": {"SR04": {"Distance": 61.2}}}, {}),
    ("tele/tank/INFO3", {"Info3": {"BootCount": 4}}, {}),
    ("tasmota/discovery/A1B2/sensors", {"sn": {"SR04": {"Distance": 61.2}}}, {}),
    ("boiler/sensor/wifi_signal/state", "-61", {}),
    ("boiler/sensor/uptime/state", "5210", {}),
    ("boiler/sensor/total_daily_energy/state", "5.2", {}),
    ("boiler/sensor/total_power/state", "520", {"value": 520}),
    ("boiler/number/flow/state", "55", {}),
    ("boiler/climate/hall/current_temperature/state", "20.5", {"value": 20.5}),
    ("boiler/climate/hall/target_temperature/state", "21", {}),
    ("boiler/light/led/state", {"brightness": 255, "color": {"r": 1}}, {}),
    ("boiler/cover/gate/position/state", "40", {}),
    ("esphome/discover/boiler", {"port": 6053, "ip": "10.0.0.4"}, {}),
    ("shellies/shelly1pm-A1/relay/0/power", "80.5", {"value": 80.5}),
    ("shellies/shelly1pm-A1/relay/0/energy", "5120", {}),
    ("shellies/shelly1pm-A1/input/0", "1", {}),
    ("shellies/shelly1pm-A1/temperature_f", "98.6", {}),
    ("shellies/shellyem-A1/emeter/0/total_returned", "12.5", {}),
    ("shellies/shellyht-A1/sensor/battery", "90", {}),
    ("shellies/shellyht-A1/info", {"tmp": {"value": 20}}, {}),
    ("hall/status/temperature:0", {"id": 0, "tC": 20.5, "tF": 68.9}, {"tC": 20.5}),
    ("shellyht-1/status/devicepower:0", {"id": 0, "battery": {"V": 5.9, "percent": 95}}, {}),
    ("shellypro3em-1/status/em:0", {"id": 0, "total_act_power": 900, "n_current": None}, {"total_act_power": 900}),
    ("shellypro3em-1/status/emdata:0", {"id": 0, "a_total_act_energy": 9, "total_act_ret": 2}, {}),
    ("shellypro3em-1/status/sys", {"ram_free": 1, "cfg_rev": 9}, {}),
    ("shellypro3em-1/rpc", {"id": 1, "method": "Light.Set", "params": {"gain": 5}}, {}),
    ("rtl_433/pi/devices/Nexus-TH/2/173/temperature_C", "4.9", {"value": 4.9}),
    ("rtl_433/pi/devices/Nexus-TH/2/173/battery_ok", "1", {}),
    ("rtl_433/pi/devices/Nexus-TH/2/173/id", "173", {}),
    ("rtl_433/pi/events", {"model": "WH65", "id": 9, "rain_mm": 41, "freq": 433.9, "noise": -20, "uv": 2}, {"uv": 2}),
    ("rtl_433/pi/states", {"frames": {"fsk": 4}}, {}),
    ("homeassistant/sensor/phone_battery_level/state", "80", {}),
    ("homeassistant/sensor/plug_energy_power/state", "80", {"value": 80}),
    ("homeassistant/sensor/hall/last_updated", "2026-03-14T09:20:00+00:00", {}),
    ("homeassistant/sensor/hall/state", {"temperature": 20}, {"temperature": 20}),
    ("homeassistant/sensor/node/hall/state", "20", {"value": 20}),
    ("homeassistant/climate/hall/current_temperature", "20", {"value": 20}),
    ("homeassistant/climate/hall/temperature", "21", {}),
    ("homeassistant/input_number/goal/state", "21", {}),
    ("homeassistant/binary_sensor/door/state", "unavailable", {}),
    ("homeassistant/sensor/oddwatch_pump_learning/state", "40", {}),
    ("v3/app@ttn/devices/tank/join", {"join_accept": {"x": 1}}, {}),
    ("v3/app@ttn/devices/tank/down/queued", {"downlink_queued": {"decoded_payload": {"level": 1}}}, {}),
    ("v3/app@ttn/devices/tank/up", {"uplink_message": {"f_cnt": 1, "decoded_payload": {"BatV": 3.6}}}, {}),
    ("application/7/device/0203/event/status", {"margin": 7}, {}),
    ("eu868/gateway/0016c001f1500812/event/stats", {"rxPacketsReceived": 7}, {}),
    ("te/device/main///m/climate", {"temperature": 23, "current": {"L1": 9}}, {"temperature": 23, "current.L1": 9}),
    ("te/device/main///m/", {"temperature": 23}, {"temperature": 23}),
    ("te/device/main///a/too_hot", {"temperature": 93}, {}),
    ("te/device/main/service/agent/status/health", {"pid": 290, "status": "up"}, {}),
    ("c8y/measurement/measurements/create", {"temperature": {"value": 23}}, {}),
    (f"{VENUS}/battery/512/Dc/0/Voltage", {"value": 12.8}, {"value": 12.8}),
    (f"{VENUS}/system/0/Dc/Battery/Soc", {"value": 87, "min": 0, "max": 100}, {"value": 87}),
    (f"{VENUS}/system/0/Ac/Consumption/L1/Power", {"value": 310}, {"value": 310}),
    (f"{VENUS}/solarcharger/1/Yield/Power", {"value": 310}, {"value": 310}),
    (f"{VENUS}/solarcharger/1/Yield/User", {"value": 310}, {}),
    (f"{VENUS}/grid/30/Ac/Energy/Forward", {"value": 310}, {}),
    (f"{VENUS}/solarcharger/1/State", {"value": 3}, {}),
    (f"{VENUS}/solarcharger/1/ProductId", {"value": 41046}, {}),
    (f"{VENUS}/settings/0/Settings/CGwacs/MaxChargePower", {"value": 900}, {}),
    (f"{VENUS}/heartbeat", {"value": 1773480000}, {}),
    (f"W{VENUS[1:]}/vebus/276/Ac/Power", {"value": 3}, {}),
    ("telegraf/pi/cpu/usage_idle", "97.5", {"value": 97.5}),
    ("homie/tank/water/$format", "0:100", {}),
    ("$SYS/broker/load/bytes/sent/1min", "410", {}),
    ("oddwatch/other-node/readings/pump", {"flow": 18}, {}),
    ("oddwatch/other-node/status", {"readings": 18}, {}),
    ("plant/fan/exhaust/state", {"rpm": 900}, {"rpm": 900}),
    ("hall/meter", {"model": "SL-4", "noise": 55}, {"noise": 55}),
    ("statestream/climate/hall/max_temp", "35", {}),
    ("adc/channel/1", "512", {"value": 512}),
    ("plant/pump/cmd/speed", "40", {}),
    ("plant/pump/status", {"flow": "18.5", "ok": True, "error": None, "freeHeap": 9}, {"flow": 18.5}),
    (
        "plant/pump",
        {"temperature": "21.5 °C", "uv_index": 3, "channel_1": 4},
        {"temperature": 21.5, "uv_index": 3, "channel_1": 4},
    ),
    ("plant/bank", {"battery_voltage": 12.6, "battery_current": -3}, {"battery_voltage": 12.6, "battery_current": -3}),
    ("plant/pump", b"21.5\x00", {"value": 21.5}),
    ("plant/pump", b'\xef\xbb\xbf{"flow": 2}', {"flow": 2}),
    ("plant/pump", b'{"flow": 2}\x00', {"flow": 2}),
    ("plant/pump", "{'flow': 2, 'on': True}", {"flow": 2}),
    ("plant/pump", b'{"flow": 2, "unit": "\xb0C",}', {"flow": 2}),
    ("plant/pump", '{"a": -Infinity, "b": 1e999, "nan": 3}', {"a": FAILED, "b": FAILED, "nan": 3}),
    ("plant/pump", '"21.5"', {"value": 21.5}),
    ("plant/pump", "[1.5, 2]", {"0": 1.5, "1": 2}),
    ("plant/pump", "21.5 °C", {"value": 21.5}),
    ("plant/pump", "flow=2&head=3", {"flow": 2, "head": 3}),
    ("plant/pump", "ON", {}),
    ("plant/pump", "2026-03-14T09:20:00Z", {}),
    ("plant/pump", "192.168.1.20", {}),
]


@pytest.mark.parametrize(("topic", "payload", "watched"), WATCHED, ids=[case[0] for case in WATCHED])
def test_exactly_the_measurements_are_watched(topic, payload, watched):
    probe = Probe().send(topic, json.dumps(payload) if isinstance(payload, dict) else payload)
    assert probe.values() == ([watched] if watched else [])
    assert not probe.drops


@pytest.mark.parametrize(
    ("payload", "sensor"),
    [
        ({"device": "a", "t": 1}, "plant/7/a"),
        ({"deviceId": 8, "t": 1}, "plant/7/8"),
        ({"deviceId": 7, "t": 1}, "plant/7"),
        ({"id": "a", "t": 1}, "plant/7/a"),
        ({"mac": "AA:01", "name": "hall", "t": 1}, "plant/7/AA:01"),
        ({"device_id": "a", "type": "flow", "value": 1}, "plant/7/a/flow"),
        ({"sensor": 512}, "plant/7"),
        ({"end_device_ids": {"device_id": "a"}, "uplink_message": {"decoded_payload": {"t": 1}}}, "plant/7/a"),
    ],
)
def test_a_device_that_the_topic_does_not_name_gets_its_own_sensor(payload, sensor):
    assert [name for name, _, _ in Probe().send("plant/7", json.dumps(payload)).rows()] == [sensor]


def test_an_id_that_never_repeats_numbers_the_messages():
    probe = Probe()
    for i in range(200):
        probe.send("pump", json.dumps({"id": i + 1000, "flow": 2}))
    assert [sensor for sensor, _, _ in probe.rows()].count("pump") > 130


def test_influx_tags_in_any_order_and_with_escapes_name_one_sensor():
    probe = Probe().send("t", "my\\ pump,a=1,b=x\\,y flow\\ in=1i\nmy\\ pump,b=x\\,y,a=1 flow\\ in=2u\n")
    assert probe.rows() == [("t/my pump/1/x,y", NOW, {"flow in": value}) for value in (1, 2)]


@pytest.mark.parametrize(
    "payload",
    [
        [{"ts": NOW - 1, "t": 2}, {"ts": NOW - 2, "t": 1}],
        {"readings": [{"ts": NOW - 2, "t": 1}, {"ts": NOW - 1, "t": 2}]},
        {"metrics": [{"timestamp": NOW - 2, "t": 1}, {"timestamp": NOW - 1, "t": 2}]},
        [{"bn": "t", "bt": NOW, "t": -1, "v": 2}, {"t": -2, "v": 1}],
        [{"n": "t", "t": -2, "v": 1}, {"n": "t", "t": -1, "v": 2}],
        f'{{"ts": {NOW - 2}, "t": 1}}\n{{"ts": {NOW - 1}, "t": 2}}\n',
    ],
)
def test_a_batch_comes_out_in_order_of_time(payload):
    probe = Probe().send("s", payload if isinstance(payload, str) else json.dumps(payload))
    assert probe.rows() == [("s", NOW - 2, {"t": 1}), ("s", NOW - 1, {"t": 2})]


def test_a_blank_is_a_failed_read_once_the_channel_has_given_a_number():
    probe = Probe()
    for payload in ("unavailable", "3.5", "unavailable"):
        probe.send("well", payload)
    assert probe.values() == [{"value": 3.5}, {"value": FAILED}]


def test_a_blank_is_a_failed_read_after_a_restart_too():
    probe = Probe()
    probe.decoder.resume("well", ["x"], NOW - 60)
    assert probe.send("well", '{"x": null, "y": null}').values() == [{"x": FAILED}]


def test_minus_127_is_a_number_on_a_channel_that_goes_that_low():
    probe = Probe()
    for payload in ("-127", "-300", "20", "-127"):
        probe.send("grid/power", payload)
    assert [row["value"] for row in probe.values()] == [FAILED, -300, 20, -127]


def test_the_config_groups_topics_and_names_their_channels():
    channels = {"wet": ChannelSettings(origin="room/sensor/humidity/state")}
    probe = Probe({"room": SensorSettings(origins="room/sensor/+/state", channels=channels)})
    probe.send("room/sensor/temperature/state", "4").send("room/sensor/humidity/state", "80", NOW + 1)
    assert probe.rows() == [("room", NOW, {"temperature": 4}), ("room", NOW + 1, {"wet": 80})]


def test_the_config_overrules_what_is_watched():
    channels = {
        "battery": ChannelSettings(min=20),
        "rssi": ChannelSettings(watch=True),
        "t": ChannelSettings(watch=False),
    }
    sensors = {
        "a": SensorSettings(channels=channels),
        "noise": SensorSettings(origins="b/#", watch=False),
        "oven/set": SensorSettings(),
    }
    probe = Probe(sensors).send("a", '{"battery": 9, "rssi": -60, "t": 1}').send("b/c", "1").send("oven/set", "180")
    assert probe.values() == [{"battery": 9, "rssi": -60}, {"value": 180}]


def test_a_rate_is_growth_per_hour_and_skips_a_reset():
    probe, rates = Probe({"plug": SensorSettings(channels={"energy": ChannelSettings(rate=True)})}), []
    for i, total in enumerate([10, 11, 13, 0, 1]):
        rates += probe.send("plug", json.dumps({"energy": total}), NOW + 1800 * i).values()
    assert rates == [{}, {"energy": 2}, {"energy": 4}, {}, {"energy": 2}]


@pytest.mark.parametrize("payload", ["12:30", "07:05 PM"])
def test_a_time_of_day_is_not_a_label_and_a_value(payload):
    assert Probe().send("sun/rise", payload).rows() == []


def test_a_bluetooth_gateway_gives_only_its_measurements():
    payload = '{"tempc": 21, "tempf": 69.8, "txPower": 4, "measurementSequenceNumber": 400, "dataFormat": 5}'
    assert Probe().send("home/gateway/tag", payload).values() == [{"tempc": 21}]
