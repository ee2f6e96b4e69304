"""Carries an operator's feedback to the engine, from MQTT or the command line, and keeps it for the workstation."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration, printable
from oddwatch.engine.trained import is_named
from oddwatch.mqtt.link import Message
from oddwatch.protocol import control, topics
from oddwatch.protocol.alerts import Feedback, moment
from oddwatch.protocol.control import Answered, FeedbackResult
from oddwatch.services.interface import Host, LocalCommand, Service

log = logging.getLogger(__name__)

LARGEST = 4096
MOST_A_MINUTE = 120  # anyone on the broker may send it, and each is written through to the disk

EXAMPLE = '{"action": "false_alarm", "id": "c41f0a7e"}'
RESULTS = {"confirm": "is confirmed as a fault", "false_alarm": "was a false alarm", "new_normal": "is the new normal"}


class FeedbackService(Service):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._recent: deque[float] = deque(maxlen=MOST_A_MINUTE)

    def filters(self) -> Iterable[str]:
        return (topics.feedback(self.host.config.node),)

    def commands(self) -> Mapping[str, LocalCommand]:
        return {"feedback": lambda payload: self._apply(_decode(payload)).encode()}

    def on_message(self, message: Message) -> None:
        if not message.payload:  # a retained one was cleared
            return
        try:
            if message.retained:
                raise OddwatchError("Retained feedback is ignored, or it would act at every start. Send it unretained.")
            if len(self._recent) == MOST_A_MINUTE and time.monotonic() - self._recent[0] < 60:
                raise OddwatchError(f"More than {MOST_A_MINUTE} feedback messages came in a minute. Try again later.")
            if (feedback := _decode(message.payload)).start:
                raise OddwatchError("A planned stop is not taken from the broker. Run `oddwatch feedback` on the node.")
            self._answer(FeedbackResult(True, self._apply(feedback)))
            self._recent.append(time.monotonic())
        except OddwatchError as error:
            self._answer(FeedbackResult(False, str(error)))
            raise

    def _answer(self, result: FeedbackResult) -> None:
        self.host.publish(control.feedback_results(self.host.config.node), msgspec.json.encode(result), qos=0)

    def _apply(self, feedback: Feedback) -> str:
        now, pattern = self.host.now(), feedback.sensor if feedback.start else None
        matching = [name for name in self.host.engine.sensors if pattern and is_named(name, pattern)]
        names: Sequence[str | None] = matching if matching else [feedback.sensor]
        outcomes = [self.host.engine.feedback(msgspec.structs.replace(feedback, sensor=name), now) for name in names]
        for outcome in outcomes:
            answered = Answered(time=moment(now), sensor=outcome.sensor, feedback=feedback, incident=outcome.incident)
            self.host.store.append("feedback", msgspec.json.encode(answered))
        self.host.save([one.sensor for one in outcomes], [alert for one in outcomes for alert in one.alerts])
        self.host.status_changed()
        who = f"{outcome.sensor} is" if len(outcomes) == 1 else f"{len(outcomes)} sensors are"
        if outcome.incident:
            result = f"The incident {outcome.incident.id} on {outcome.sensor} {RESULTS[feedback.action]}."
        elif not feedback.seconds:
            result = f"{who} no longer snoozed."
        elif feedback.start:
            start = f"{feedback.start.astimezone():%Y-%m-%d %H:%M %Z}"
            result = f"{who} snoozed for {duration(feedback.seconds)} from {start}. Nothing is learned from that time."
        else:
            result = f"{who} snoozed for {duration(feedback.seconds)}."
        log.info("Feedback: %s", printable(result))
        return result


def _decode(payload: bytes) -> Feedback:
    if len(payload) > LARGEST:
        raise OddwatchError(f"The feedback is longer than the limit of {LARGEST} bytes. An example: {EXAMPLE}")
    try:
        return msgspec.json.decode(payload, type=Feedback)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise OddwatchError(f"The feedback is not understood ({error}). An example: {EXAMPLE}") from error
