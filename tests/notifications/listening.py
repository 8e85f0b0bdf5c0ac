"""oslo.messaging's own listener, as Designate and Ceilometer run it."""

import threading
import uuid
from dataclasses import dataclass

import oslo_messaging
from oslo_config import cfg

from tests.support.rabbitmq import url_of
from tests.support.waiting import eventually


@dataclass
class Heard:
    context: dict
    publisher_id: str
    event_type: str
    payload: dict
    metadata: dict


def new_name():
    return uuid.uuid4().hex


def config(url, topics, exchange="neutron", driver="messagingv2", more=""):
    return (
        f"[DEFAULT]\nhost = ctl1\ntransport_url = {url}\ncontrol_exchange = {exchange}\n"
        f"[oslo_messaging_notifications]\ndriver = {driver}\ntopics = {topics}\n{more}\n"
    )


class Listener:
    """A context manager. `query` gives options of [oslo_messaging_rabbit]."""

    def __init__(self, rabbitmq, *topics, exchange="neutron", query=""):
        self.heard = []
        self._transport = oslo_messaging.get_notification_transport(
            cfg.ConfigOpts(), f"{url_of(rabbitmq.port)}?{query}"
        )
        targets = [oslo_messaging.Target(exchange=exchange, topic=topic) for topic in topics]
        self._server = oslo_messaging.get_notification_listener(self._transport, targets, [self])

    def __enter__(self):
        self._server.start(override_pool_size=1)  # so that it keeps their order
        return self

    def __exit__(self, *_):
        threading.Thread(target=self._stop).start()  # which takes it a second or more

    def _stop(self):
        self._server.stop()
        self._server.wait()
        self._transport.cleanup()

    def info(self, *notification):
        self.heard.append(Heard(*notification))

    def take(self, count):
        eventually(lambda: len(self.heard) >= count, 45, f"{count} notifications")
        taken, self.heard[:count] = self.heard[:count], []
        return taken

    def told(self, count):
        return [(each.event_type, each.payload) for each in self.take(count)]
