"""All that is known about particular makes of device, as data. The first row that fits a message applies."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from oddwatch.decode import mending
from oddwatch.decode.vocabulary import DIAGNOSTIC, IDENTIFIER, REPEAT, SETTING, TOTAL
from oddwatch.protocol.topics import ROOT

COMMAND = "a command or a setting"
HOUSEKEEPING = "housekeeping, not readings"
OWN = "published by an oddwatch node"
RADIO = "about the radio link"
STATE = "a state, not a measurement"


@dataclass(frozen=True, kw_only=True)
class Vendor:
    """Each pattern must match a whole topic or a whole field name. A bare number's field goes by its topic."""

    name: str
    topic: str | None = None
    marker: str | None = None  # a field that identifies the make on any topic
    skip: tuple[tuple[str, str], ...] = ()  # topics that hold no readings, and why
    unwatched: tuple[tuple[str, str], ...] = ()  # fields, and why
    time: str | None = None  # the field with the reading's time, if the vocabulary would not find it
    device: tuple[str, ...] | None = ()  # the fields that tell devices on one topic apart; None: the usual ones
    # Null for a quantity can also mean "not reported yet" or "not fitted".
    null_fails: Literal["at once", "after a number", "never"] = "at once"
    battery_percent: bool = False  # its `battery` is
    named_by_topic: bool = False  # its fields are named only for their data types
    separator: str | None = None  # between the fields of a message that is not JSON
    repeats: bool = False  # it sends a reading several times, each with the same `time`
    mend: Callable[[mending.Leaves], mending.Leaves] | None = None


_HA_BASE = r"(homeassistant|hass|ha|([^/]+/)?\w*statestream)"
_HA_DOMAINS = (
    "sensor|binary_sensor|climate|light|switch|cover|fan|number|weather|sun|media_player|device_tracker|person|zone"
    "|automation|script|update|button|select|lock|vacuum|water_heater|humidifier|counter|timer|input_[a-z]+"
)

VENDORS = (
    Vendor(name="oddwatch", topic=rf"{ROOT}/.*|.*/sensor/{ROOT}_.*", skip=((".*", OWN),)),
    Vendor(
        name="Sparkplug B",
        topic=r"spBv1\.0/.*",
        skip=((r"[^/]+/(STATE/.*|[^/]+/[ND]CMD/.*)", COMMAND),),
        null_fails="after a number",
    ),
    Vendor(
        name="Zigbee2MQTT",
        topic=r"(zigbee2mqtt|z2m)[^/]*/.*",
        marker="linkquality",
        skip=((r"[^/]+/bridge(/.*)?", HOUSEKEEPING),),
        unwatched=(
            (r"(.*/)?(device\..*|device_temperature|elapsed|no_occupancy_since|update[_-].*)", DIAGNOSTIC),
            (r"(.*/)?(brightness|colou?r|level_config|position|tilt|action|transition|schedule)([._-].*)?", STATE),
            (r"(.*[/_])?(min|max|minimum|maximum|comfort|eco|away|preset|boost|duration|time|alarm)(_.*)?", SETTING),
            (r"(.*/)?(frost_protection\w*|valve_(opening|closing)_degree|(idle|closing)_steps)", SETTING),
            (r"(.*/)?((holiday|(open_)?window|deadzone|backlight)_\w+|\w+_range)", SETTING),
        ),
        null_fails="after a number",
        battery_percent=True,
    ),
    Vendor(
        name="Tasmota",
        topic=r"(.*/)?(tele|stat)/.*[A-Z\d]|tasmota/discovery/.*",
        skip=(
            (
                r"tasmota/discovery/.*|(.*/)?stat/(.*/)?[A-Z]+\d*|.*/(STATE|INFO\d|RESULT|MARGINS|HASS_STATE)",
                HOUSEKEEPING,
            ),
        ),
        unwatched=(
            (r"ENERGY\.(Period|Export\w*|Import\w*)(\.\d+)?|.*\.Total_\w+", TOTAL),
            (r".*\.(\d+_8_\d+|E_(in|out)\w*)|LwReceived\..*\.\w*Events", TOTAL),
            (r"ESP32\..*|Zb(?!Received)\w+\..*", DIAGNOSTIC),
            (r"(ZbReceived\..*|0x\w+)\.(Power|Dimmer|CT|Hue|Sat)|.*\.Endpoint|Shutter\d\..*", STATE),
        ),
        device=(r"((Zb|Lw)Received\.)?[^.]+\.Device",),
    ),
    Vendor(
        name="a first-generation Shelly's probes",
        topic=r"shellies/.*/ext_(temperature|humidity)/\d+",
        mend=mending.shelly_probe,
    ),
    Vendor(
        name="Shelly",
        topic=r"shellies/.*|shelly[^/]*/.*|.*/events/rpc|.*/status/([a-z\d]+:\d+|sys)",
        skip=(
            (r".*/(announce|info|input_event/\d+|status/(sys|wifi|cloud|mqtt|ble|ws|eth))", HOUSEKEEPING),
            (r"shellies/.*/((input|longpush)/\d+|overtemperature|(light|color|white)/\d+/status)", STATE),
            (r"(?!.*/events/rpc).*/rpc", COMMAND),
        ),
        unwatched=(
            (r"(.*\.)?(\w*aenergy|counts|emdata:\d+|em1data:\d+)\..*|.*/(total|total_returned)", TOTAL),
            (r".*/(ext_)?temperature_f(/\d+)?|.*/ext_temperatures_f", REPEAT),
            (r"(params\.)?(sys|events|devicepower:\d+)\..*|.*/status/devicepower:\d+", DIAGNOSTIC),
            (r"battery\..*|.*/sensor/error", DIAGNOSTIC),
            (r"(.*[./])?(brightness|pos|\w+_pos|timer_\w+|move_\w+|overpower_value|rgb\.\d)", STATE),
        ),
        time=r"params\.ts",
        null_fails="after a number",
    ),
    Vendor(
        name="rtl_433",
        topic=r"/?rtl_433/.*",
        marker="mic",
        skip=((r"/?rtl_433/([^/]+/)?states", HOUSEKEEPING),),
        unwatched=(
            (r"(.*/)?(freq\d?|noise|mod|mic|txpower|duration)", RADIO),
            (r"(.*/)?(subtype|button|status|test|state|cmd|unit|group|newbattery|startup|sequence_num)", STATE),
            (r"(.*/)?(strike_count|rain)", TOTAL),
        ),
        device=None,
        repeats=True,
    ),
    Vendor(
        name="OpenMQTTGateway and Theengs",
        topic=r".*/((BT|SYS|RLS|WebUI)toMQTT|MQTTto\w+)(/.*)?",
        skip=((r"(?!.*/BTtoMQTT/).*", HOUSEKEEPING),),
        unwatched=((r"(.*/)?(distance|mac_type|adv_type|mfid|servicedata\w*|manufacturerdata)", RADIO),),
    ),
    Vendor(name="Ruuvi Gateway", topic=r"ruuvi/.*", null_fails="never"),
    Vendor(
        name="ebusd",
        topic=r"ebusd/.*",
        skip=((r"ebusd/(global|scan[^/]*|broadcast/(datetime|vdatetime|id))(/.*)?", HOUSEKEEPING),),
        unwatched=((r".*(Desired|Max|Min|Timer?)[^/]*", SETTING),),
        named_by_topic=True,
        separator=";",
        mend=mending.ebusd,
    ),
    Vendor(
        name="OpenDTU",
        topic=r".*/\d{12}/(\d|status|radio|device)/[a-z_]+|[^/]+/(dtu/.*|(ac|dc)/(yield\w+|is_valid))",
        unwatched=((r".*/yield\w+", TOTAL), (r".*/((status|radio|device|dtu)/.*|is_valid)", DIAGNOSTIC)),
    ),
    Vendor(
        name="EMS-ESP",
        topic=r"ems-?esp[^/]*/.*",
        skip=((r"[^/]+/(heartbeat|info|status|system)(/.*)?", HOUSEKEEPING),),
        unwatched=(
            (r"(.*[./])?\w*(starts|workm(in)?|uptime\w*|nrg\w*)|(.*[./])?meter\w*", TOTAL),
            (r"(.*[./])?(\w*code(number)?|(ww)?(sel|set|max|min|hyst)\w*|\w+(max|min)(power|period))", SETTING),
        ),
    ),
    Vendor(
        name="The Things Stack",
        topic=r"v3/[^/]+/devices/.*",
        marker=r"end_device_ids\.device_id",
        skip=((r"(?!.*/up$).*", HOUSEKEEPING),),
        unwatched=((r"(?!uplink_message\.decoded_payload\.).*", RADIO),),
        time="received_at",
        mend=mending.lorawan,
        device=(r"end_device_ids\.device_id",),
    ),
    Vendor(
        name="ChirpStack",
        topic=r"application/[^/]+/device/.*|([^/]+/)?gateway/[\da-f]{16}/(event|state|command)/.*",
        marker=r"deviceInfo\.devEui",
        skip=((r"(?!application/.*/(event/up|rx)$).*", HOUSEKEEPING),),
        unwatched=((r"(?!object\.).*", RADIO),),
        device=(r"deviceInfo\.devEui",),
        mend=mending.lorawan,
    ),
    Vendor(
        name="thin-edge.io",
        topic=r"te(/[^/]*){4}(/.*)?|tedge/.*|c8y/.*",
        skip=((r"(?!te(/[^/]*){4}/m/[^/]*$|tedge/measurements(/[^/]+)?$).*", HOUSEKEEPING),),
    ),
    Vendor(
        name="Victron",
        topic=r"(.*/)?[NRW]/[\da-f]{12}(/.*)?",
        skip=(
            (r"(.*/)?[RW]/[\da-f]{12}(/.*)?|.*/(settings|Settings|Info|Link|Hub4|hub4|Control)/.*", COMMAND),
            (r"(.*/)?N/[\da-f]{12}(/[^/]+|/(platform|logger|modem|fronius)/.*)", HOUSEKEEPING),
            (
                r".*/(Mgmt|Devices|Interfaces|Debug|Batteries|DeviceInstance|Connected|Position|Capacity)(/.*)?",
                HOUSEKEEPING,
            ),
            (r".*/(Alarms|Leds|Relay)/.*|.*(State|Status|Error|Source|NumberOf\w+|Nr[Oo]f\w+|ActiveInput)", STATE),
        ),
        unwatched=(("min|max", SETTING), (r".*/(History|Energy|Timers)/.*|.*/Yield/(User|System)", TOTAL)),
        null_fails="never",
    ),
    Vendor(  # ESPHome's topics start with the node's name, and end as Home Assistant's do
        name="Home Assistant statestream and ESPHome",
        topic=rf"{_HA_BASE}/.*|esphome/(discover|ping).*|([^/]+/){{1,2}}({_HA_DOMAINS})/[^/]+/(state|\w+/state)",
        skip=(
            (r"esphome/(discover|ping).*", HOUSEKEEPING),
            (
                rf"{_HA_BASE}/({_HA_DOMAINS})/[^/]+/(?!(state|(current_)?(temperature|humidity))$)\w+",
                "an entity's attribute",
            ),
            (rf"{_HA_BASE}/(climate|water_heater|humidifier)/[^/]+/(temperature|humidity)", COMMAND),
        ),
        unwatched=(
            (rf"([^/]+/){{1,2}}(?!sensor/)({_HA_DOMAINS})/[^/]+/(?!current_)(\w+/)?state", STATE),
            (r"brightness|white_value|color\..*", STATE),
        ),
    ),
    Vendor(
        name="Telegraf",
        marker=r"fields\..*",
        unwatched=((r"tags\..*", IDENTIFIER),),
        device=("name", r"tags\..*"),
    ),
)
SPARKPLUG = VENDORS[1]
ANY_DEVICE = Vendor(name="any other device", device=None)

# Applied to every make, after the make's own rules.
SKIP = (
    (r"(.*/)?\$.*", HOUSEKEEPING),
    (r"(?i)(.*/)?(set|get|cmnd|cmd|commands?|config|settings|request|response)(/.*)?", COMMAND),
    (r"(?i).*/(availability|lwt|online|debug|log|logs|discovery|bridge/(info|state|devices|health))", HOUSEKEEPING),
)

# Lines that look like readings: boot loaders, framework logs, a time of day, and protocols that are not decoded.
NOT_READINGS = re.compile(
    r"(rst|load|configsip|clk_drv|mode|SPIWP|entry|ho|csum|chksum|tail|Saved PC|Backtrace|ESP-ROM)[: ] ?"
    r"(0x|[DQ]IO|[DQ]OUT)|configsip:|ets |load 0x|rst cause|[IWEDV] \(\d+\) "
    r"|\[ *\d*\]\[[IWEDV]\]|(\[[\d:.]+\])?\[[IWEDVC]\]\["
    r"|[$!][A-Z]{4,6},|:[\dA-F]{5,}$|(\d{4}-\d\d-\d\d[, T]+)?\d\d:\d\d( ?[AaPp][Mm])?$|Checksum\t"
)

# Keys under which a message holds a list of readings.
BATCHES = (
    "metrics",
    "readings",
    "measurements",
    "samples",
    "records",
    "data",
    "values",
    "batch",
    "rows",
    "results",
    "feeds",
)


def by_topic(topic: str) -> Vendor | None:
    return next((vendor for vendor in VENDORS if vendor.topic and re.fullmatch(vendor.topic, topic)), None)


def by_fields(fields: Iterable[str]) -> Vendor:
    marked = (v for v in VENDORS if v.marker and any(re.fullmatch(v.marker, field) for field in fields))
    return next(marked, ANY_DEVICE)


def look_up(rows: tuple[tuple[str, str], ...], text: str) -> str | None:
    return next((why for pattern, why in rows if re.fullmatch(pattern, text)), None)
