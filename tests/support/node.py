"""Plain inputs for a running agent, and ways to look at what it has kept."""

import contextlib
import json
import random
import sqlite3

from oddwatch.daemon import local
from oddwatch.store import chunks

# A hard limit alerts at once and for certain, so tests of the plumbing do not depend on what is learned.
LIMITED = """
[sensors."{sensor}"]
{settings}
[sensors."{sensor}".channels.level]
max = 100
"""
RECOVERY = 40  # healthy readings that are sure to clear a limit's incident

_noise = random.Random(0)


def write_config(folder, *sensors, settings="", top=""):
    file = folder / "oddwatch.toml"
    file.write_text(top + "".join(LIMITED.format(sensor=sensor, settings=settings) for sensor in sensors))
    return file


def reading(level=20.0, **more):
    return json.dumps({"level": round(level + _noise.gauss(0, 0.1), 3), **more}).encode()


def publish(client, topic, count, level=20.0):
    for number in range(count):
        client.publish(topic, reading(level), wait=number % 200 == 0 or number == count - 1)


def write(link, count, level=20.0):
    for _ in range(count):
        link.send(reading(level))


def report(agent):
    """What `oddwatch status` would show, with the sensors by name; None unless the agent runs."""
    if answer := local.ask(agent.state, "status"):
        body = json.loads(answer)
        return body["status"] | {"by_name": {sensor["sensor"]: sensor for sensor in body["sensors"]}}
    return None


def wait_for_report(agent, where=lambda report: True):
    return agent.wait_until(lambda: (found := report(agent)) and where(found) and found, "a fitting report")


def wait_for_problem(agent, words):
    return wait_for_report(agent, lambda report: any(words in problem for problem in report["problems"]))


def rows(agent, table, order="id"):
    with contextlib.closing(sqlite3.connect(f"{(agent.state / 'state.db').as_uri()}?mode=ro", uri=True)) as database:
        return [body for (body,) in database.execute(f"SELECT body FROM {table} ORDER BY {order}")]


def alerts(agent):
    return [json.loads(row) for row in rows(agent, "alerts")]


def history(agent):
    return [readings for chunk in rows(agent, "history") for readings in chunks.unpack(chunk)]


def recorded(agent):
    return sum(map(len, history(agent)))


def distinct(alerts):
    """Without the repeats that QoS 1 allows."""
    return list({(alert["id"], alert["state"], alert["time"]): alert for alert in alerts}.values())
