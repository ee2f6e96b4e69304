"""The physics of four machines, healthy and broken."""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

DAY = 86_400.0


class Instrument(NamedTuple):
    unit: str
    decimals: int
    noise: float  # of the instrument, as a standard deviation


class Effect(NamedTuple):
    """Something that a script can make happen."""

    description: str
    channels: tuple[str, ...] = ()  # where it shows
    is_fault: bool = True  # whether it should raise an alert


class Machine(ABC):
    period: ClassVar[float]  # seconds between its board's readings, and the longest step that the physics takes
    channels: ClassVar[dict[str, Instrument]]
    effects: ClassVar[dict[str, Effect]]

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance

    @abstractmethod
    def step(self, time: float, seconds: float, level: Mapping[str, float]) -> tuple[float, ...]:
        """Advance to `time` and return each channel's true value. `level` is each effect's strength, 0 when off."""

    def wander(self, value: float, seconds: float, memory: float) -> float:
        """One step of an Ornstein-Uhlenbeck process with unit variance."""
        kept = math.exp(-seconds / memory)
        return value * kept + self.chance.gauss(0, math.sqrt(1 - kept * kept))


def lag(value: float, target: float, seconds: float, time_constant: float) -> float:
    return target + (value - target) * math.exp(-seconds / time_constant)


def daylight(time: float) -> float:
    """From -1 at three in the night to 1 at three in the afternoon, UTC."""
    return math.cos(2 * math.pi * (time / DAY - 15 / 24))


class ColdRoom(Machine):
    """Air and goods behind insulated walls, and a compressor under a thermostat."""

    period = 60.0
    channels: ClassVar = {
        "temperature": Instrument("°C", 2, 0.03),
        "humidity": Instrument("%", 1, 0.3),
        "current": Instrument("A", 2, 0.04),
    }
    effects: ClassVar = {
        "door_open": Effect("the door is left open", ("temperature", "humidity")),
        "compressor_failure": Effect("the compressor stops and the room slowly warms", ("temperature", "current")),
        "refrigerant_leak": Effect("the compressor runs light and never catches up", ("temperature", "current")),
        "defrost": Effect("a heater clears the coil, as it should", ("temperature", "current"), is_fault=False),
        "drift": Effect("the thermostat ages and the room settles warmer", ("temperature",), is_fault=False),
    }

    air = goods = 3.5
    humidity = 84.0
    coil = 0.0  # the share of full cooling that the evaporator gives
    weather = 0.0
    running = False

    def step(self, time: float, seconds: float, level: Mapping[str, float]) -> tuple[float, ...]:
        door, leak, heater = level["door_open"], min(level["refrigerant_leak"], 1.3), level["defrost"]
        self.weather = self.wander(self.weather, seconds, 6 * 3600)
        outside = 20 + 1.5 * daylight(time) + 0.3 * self.weather
        set_point = 3.5 + 1.2 * level["drift"]
        if abs(self.air - set_point) > 1:
            self.running = self.air > set_point
        turning = self.running and not level["compressor_failure"] and not heater
        self.coil = lag(self.coil, turning * (1 - 0.75 * leak), seconds, 120)

        through_walls = (outside - self.air) * (1 / 200 + door / 20)
        from_goods = (self.goods - self.air) / 60
        self.air += (through_walls + from_goods + 0.25 * heater - 0.26 * self.coil) * seconds / 60
        self.goods = lag(self.goods, self.air, seconds, 12 * 3600)
        # A cold coil dries the air; warm air from the door condenses in it.
        self.humidity = lag(self.humidity, min(99, 87 - 8 * self.coil + 19 * door + 6 * heater), seconds, 420)
        compressor = turning * (5.2 + 0.06 * (outside - 20)) * (1 - 0.3 * leak)
        return self.air, self.humidity, 0.6 + compressor + 8 * heater


class Pump(Machine):
    """A centrifugal pump, working where its curve meets that of a pipe whose demand wanders."""

    period = 5.0
    channels: ClassVar = {
        "flow": Instrument("m³/h", 2, 0.12),
        "pressure": Instrument("bar", 3, 0.012),
        "current": Instrument("A", 2, 0.03),
    }
    effects: ClassVar = {
        "blockage": Effect("the outlet is partly blocked", ("flow", "pressure", "current")),
        "burst_pipe": Effect("a pipe bursts downstream", ("flow", "pressure", "current")),
        "cavitation": Effect("vapour bubbles make the head unsteady", ("flow", "pressure")),
        "dry_run": Effect("the supply runs dry", ("flow", "pressure", "current")),
        "drift": Effect("the impeller wears and gives less head", ("flow", "pressure"), is_fault=False),
    }

    demand = 0.0
    flow = 19.6

    def step(self, time: float, seconds: float, level: Mapping[str, float]) -> tuple[float, ...]:
        self.demand = self.wander(self.demand, seconds, 40)
        wet = max(0.0, 1 - level["dry_run"])
        bubbles = level["cavitation"] * abs(self.chance.gauss(0.08, 0.08))
        shut_off = max(0.0, 5 * wet * (1 - 0.04 * level["drift"] - bubbles))  # bar, at no flow
        lift, droop = 1.5 * wet, 0.003  # bar, and bar per (m³/h)²
        # tanh: a valve has end stops, so healthy demand stays within bounds.
        opening = 1 + 0.06 * math.tanh(self.demand) + 0.005 * daylight(time)
        friction = 0.006 / opening**2 * (1 + 4 * level["blockage"]) / (1 + 2 * level["burst_pipe"])
        self.flow = lag(self.flow, math.sqrt(max(0.0, shut_off - lift) / (droop + friction)), seconds, 3)
        return self.flow, max(0.0, shut_off - droop * self.flow**2), 1.9 + 1.6 * wet + 0.17 * self.flow


class Motor(Machine):
    """A four-pole induction motor under a varying load, with a vibration probe on its bearing."""

    period = 1.0
    channels: ClassVar = {
        "vibration": Instrument("mm/s", 2, 0.03),
        "speed": Instrument("rpm", 0, 0.8),
        "current": Instrument("A", 2, 0.04),
        "temperature": Instrument("°C", 1, 0.15),
    }
    effects: ClassVar = {
        "imbalance": Effect("a deposit unbalances the rotor", ("vibration",)),
        "bearing_damage": Effect("a pitted bearing knocks and runs warm", ("vibration", "temperature")),
        "overload": Effect("the driven machine binds", ("speed", "current", "temperature")),
        "blocked_fan": Effect("the cooling fan is blocked", ("temperature",)),
        "drift": Effect("the mounts settle and it shakes a little more", ("vibration",), is_fault=False),
    }

    demand = 0.0
    warming = 32.2  # above the room

    def step(self, time: float, seconds: float, level: Mapping[str, float]) -> tuple[float, ...]:
        self.demand = self.wander(self.demand, seconds, 8)
        load = 0.7 + 0.08 * math.tanh(self.demand) + 0.5 * level["overload"]
        speed = 1500 * (1 - 0.035 * load)  # slip grows with torque
        current = math.hypot(4.0, 10 * load)  # magnetising and working parts
        heat = (0.495 * current**2 + 6 * level["bearing_damage"]) * (1 + level["blocked_fan"])
        self.warming = lag(self.warming, heat, seconds, 1200)
        rotor = (1.2 + 0.9 * load) * (1 + 0.12 * level["drift"] + 1.5 * level["imbalance"])
        knocks = level["bearing_damage"] * (1.5 + self.chance.expovariate(1.0))
        return math.hypot(rotor, knocks), speed, current, 22 + 0.3 * daylight(time) + self.warming


class Fan(Machine):
    """A ventilation fan that a timer runs fast by day and slowly at night, logged every quarter of an hour."""

    period = 900.0
    channels: ClassVar = {"speed": Instrument("rpm", 0, 1.0), "vibration": Instrument("mm/s", 2, 0.04)}
    effects: ClassVar = {
        "bearing_wear": Effect("a bearing wears, and shakes 4% more with each day", ("vibration",)),
        "drift": Effect("dust settles on the blades and it shakes a little more", ("vibration",), is_fault=False),
    }

    wear = 1.0

    def step(self, time: float, seconds: float, level: Mapping[str, float]) -> tuple[float, ...]:
        self.wear = self.wear * 1.04 ** (level["bearing_wear"] * seconds / DAY) if level["bearing_wear"] else 1.0
        speed = 1400.0 if daylight(time) > -0.3 else 900.0
        return speed, (speed / 1000) ** 2 * self.wear * (1 + 0.12 * level["drift"])


MACHINES: dict[str, type[Machine]] = {"cold_room": ColdRoom, "pump": Pump, "motor": Motor, "fan": Fan}
