"""The node's side of its broker link: alerts and the status go out, and requests come in to the services."""

from collections import deque
from collections.abc import Callable

from oddwatch.config.settings import BrokerConfig
from oddwatch.daemon.agent import Agent
from oddwatch.mqtt.link import Link, Message
from oddwatch.protocol import topics
from oddwatch.publish.node_status import NodeStatus, last_will

MOST_REQUEST_BYTES = 8 << 20
REQUESTS_A_ROUND = 100


class Uplink:
    def __init__(self, agent: Agent, broker: BrokerConfig, wake: Callable[[], None]) -> None:
        node = agent.config.node
        self._agent = agent
        self._wake = wake
        self._routes = [(each, service) for service in agent.services for each in service.filters()]
        self._requests: deque[Message] = deque()
        self._connections = 0
        # The link's thread writes the first pair and the working loop the second, so neither needs a lock.
        self._bytes_asked = self._refused = 0
        self._bytes_answered = self._refusals_counted = 0
        filters = topics.widest([topics.status(node), *(each for each, _ in self._routes)])
        # A fixed client id makes the broker drop a half-open connection, whose last will would otherwise come late.
        client_id, will = f"oddwatch-{node}-{agent.store.id}", last_will(node, agent.store.id)
        self.link = Link(broker, filters, self._queue, wake, client_id=client_id, will=will)
        self.status = NodeStatus(self.link, node)

    def problems(self) -> list[str]:
        return [*filter(None, [self.link.problem]), *list(self.link.denied.values())[:3], *self.status.problems()]

    def serve(self) -> None:
        agent = self._agent
        if self._connections != self.link.connections:
            self._connections = self.link.connections
            agent.status_is_stale = agent.poll_now = True
            agent.tell_services(lambda service: service.on_connect())
        for _ in range(min(len(self._requests), REQUESTS_A_ROUND)):
            self._route(self._requests.popleft())
        if self._requests:
            self._wake()
        if refused := self._refused - self._refusals_counted:
            self._refusals_counted += refused
            agent.drops.count("the broker", "too many requests at once", refused)

    def close(self) -> None:
        status = self._agent.status()
        status.online = False
        self.status.send(status, at_once=True)
        self.link.close()

    def _queue(self, message: Message) -> None:
        if self._bytes_asked - self._bytes_answered > MOST_REQUEST_BYTES:
            self._refused += 1
        else:
            self._bytes_asked += _weight(message)
            self._requests.append(message)
        self._wake()

    def _route(self, message: Message) -> None:
        self._bytes_answered += _weight(message)
        if message.topic == self.status.topic:
            self.status.on_message(message, self._agent.store.id)
        for service in dict.fromkeys(service for each, service in self._routes if topics.matches(each, message.topic)):
            with self._agent.guarded(message.topic):
                service.on_message(message)


def _weight(message: Message) -> int:
    return len(message.topic) + len(message.payload) + 300
