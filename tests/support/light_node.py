"""A node as a workstation meets it: the real order handler and stores, with no sources and no working loop.

Dozens fit in one process.
"""

from types import SimpleNamespace

import msgspec
from nacl.signing import SigningKey

from oddwatch.config.settings import BrokerConfig
from oddwatch.engine import Engine
from oddwatch.mqtt.link import Link
from oddwatch.protocol import control, topics
from oddwatch.protocol.control import Part, Updates
from oddwatch.protocol.status import Status
from oddwatch.store import chunks
from oddwatch.store.store import Store
from oddwatch.updates.bundle_store import BundleStore
from oddwatch.updates.installer import Installer
from oddwatch.updates.orders import Orders
from oddwatch.updates.signing import OrderVerifier, public_key

KEY = SigningKey(bytes(32))


class LightNode:
    """It asks for a first model for each sensor that its bundle lacks."""

    def __init__(self, url, name, key, folder, histories):
        self.name, self.folder, self.sensors = name, folder, [history.sensor for history in histories]
        self.lose = []  # for each of its next messages, whether it gets lost
        self.host = SimpleNamespace(store=Store(folder), engine=Engine(name), save=lambda *_: None)
        self.record(*histories)
        self.bundles = BundleStore(folder)
        installer = Installer(self.host, self.bundles, lambda call: call(), lambda _: self._announce())
        self.orders = Orders(OrderVerifier(name, [public_key(key)]), installer, self._publish)
        filters = control.orders(name), control.bundle_parts(name)
        self.link = Link(BrokerConfig(url=url), filters, self._take, self._announce)

    def __enter__(self):
        self.link.__enter__()
        return self

    def __exit__(self, *_):
        self.link.close()
        self.store.close()

    @property
    def store(self):
        return self.host.store

    @property
    def bundle(self):
        return self.bundles.bundle

    def record(self, *histories):
        for chunk in chunks.pack(histories):
            self.store.append("history", chunk)
        self.store.commit()

    def begin_again(self, *histories):
        self.store.close()
        self.host.store = Store(self.folder / "again")
        self.record(*histories)

    def _take(self, message):
        if message.topic == control.orders(self.name):
            self.orders.on_order(message.payload)
        else:
            self.orders.on_part(Part.decode(message.payload))

    def _publish(self, topic, payload):
        if not (self.lose and self.lose.pop(0)):
            self.link.publish(topic, payload, qos=0)

    def _announce(self):
        active, trained = self.bundles.index.active, self.bundle.trained if self.bundle else ()
        requests = {sensor: "first" for sensor in self.sensors if sensor not in trained}
        status, updates = Status(node=self.name, online=True, bundle=active), Updates(bundle=active, requests=requests)
        for topic, body in ((topics.status(self.name), status), (control.updates(self.name), updates)):
            self.link.publish(topic, msgspec.json.encode(body), retain=True)
