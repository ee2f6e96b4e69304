"""Sends an operator's verdict to a node, as a dashboard would. It needs no key."""

import queue

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.mqtt.link import Link, Message
from oddwatch.protocol import control, topics
from oddwatch.protocol.alerts import Feedback
from oddwatch.protocol.control import FeedbackResult
from oddwatch_export.fleet.conversation import check_node
from oddwatch_export.fleet.view import Fleet

PATIENCE = 10.0


def send_feedback(fleet: Fleet, node: str, feedback: Feedback) -> str:
    """The node's answer in words. The next pull brings the feedback into the workspace."""
    check_node(node)
    results: queue.SimpleQueue[Message] = queue.SimpleQueue()
    with Link(fleet.link.broker, [control.feedback_results(node)], results.put) as link:
        link.publish(topics.feedback(node), msgspec.json.encode(feedback))
        try:
            result = msgspec.json.decode(results.get(timeout=PATIENCE).payload, type=FeedbackResult)
        except (queue.Empty, ValueError, msgspec.DecodeError, RecursionError):
            cause = next(iter(link.denied.values()), "Check that it is online, and try again.")
            raise OddwatchError(f"{node} did not answer the feedback. {cause}") from None
    if not result.accepted:
        raise OddwatchError(result.message)
    return result.message
