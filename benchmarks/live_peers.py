"""What the agent is measured against. `python live_peers.py glue|paho PORT` prints a line per 1000 messages.

The glue script is what people write today: paho-mqtt, json, and one River HalfSpaceTrees for each channel. Bare paho
only counts the messages.
"""

import collections
import itertools
import json
import sys

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion


def glue():
    from river.anomaly import HalfSpaceTrees

    models = collections.defaultdict(lambda: HalfSpaceTrees(seed=0))

    def score(message):
        for channel, value in json.loads(message.payload).items():
            if channel != "time":
                model, row = models[message.topic, channel], {"value": value / 100}
                model.score_one(row)
                model.learn_one(row)

    return score


def main(kind, port):
    score, count = glue() if kind == "glue" else None, itertools.count(1)

    def on_message(client, data, message):
        if score:
            score(message)
        if next(count) % 1000 == 0:
            print(flush=True)

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.on_subscribe = lambda *_: print(flush=True)
    client.connect("127.0.0.1", int(port))
    client.subscribe("bench/#")
    client.loop_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
