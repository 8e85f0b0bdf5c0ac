"""Publishes to RabbitMQ as oslo.messaging does, and learns which messages it has taken."""

import random
import ssl
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import amqp
import msgspec
from amqp.exceptions import MessageNacked

from kaon.errors import KaonError
from kaon.settings import Broker, Bus

# For a connection, for each call, and for the confirms of a whole batch.
TIMEOUT_SECONDS = 10

_BLOCKED = "takes no messages, since it is short of memory or disk"
_TLS_VERSIONS = {"1.2": ssl.TLSVersion.TLSv1_2, "1.3": ssl.TLSVersion.TLSv1_3}


class TooLarge(KaonError):
    """The broker would never take one of the messages."""


def connect(bus: Bus) -> "Publisher":
    """To any of the brokers that answers."""
    causes = []
    for broker in random.sample(bus.brokers, len(bus.brokers)):
        try:
            return Publisher(bus, broker)
        except KaonError as error:
            causes.append(str(error))
    raise KaonError(" ".join(sorted(causes)))


class Publisher:
    """One connection. A failure raises KaonError and, unless the broker only pauses, closes it."""

    def __init__(self, bus: Bus, broker: Broker) -> None:
        self._bus, self._broker = bus, broker
        self.is_open, self._is_blocked = True, False
        # How many of the last `publish`'s messages, from the first on, are safe with the broker.
        self.confirmed = 0
        self._last_tag = 0
        self._unconfirmed: set[int] = set()
        self._connection = amqp.Connection(
            str(broker),
            broker.user,
            broker.password,
            login_method=bus.rabbit_login_method,
            virtual_host=bus.virtual_host,
            ssl=bus.ssl and _tls_options(bus, broker),
            client_properties={"connection_name": "kaon"},
            connect_timeout=TIMEOUT_SECONDS,
            read_timeout=TIMEOUT_SECONDS,
            write_timeout=TIMEOUT_SECONDS,
            on_blocked=lambda _: self._set_blocked(True),
            on_unblocked=lambda: self._set_blocked(False),
        )
        with self._translated():
            for file in (bus.ssl_ca_file, bus.ssl_cert_file, bus.ssl_key_file) if bus.ssl else ():
                if file:
                    Path(file).open("rb").close()  # OpenSSL's error would not name it
            self._connection.connect()
            self._channel = self._connection.channel()
            self._declare()
            self._channel.events["basic_ack"].add(self._on_ack)
            self._channel.events["basic_nack"].add(self._on_nack)
            self._channel.confirm_select()

    def await_readiness(self) -> None:
        """What is sent to a broker that pauses is not lost, so it would arrive again and again."""
        with self._translated():
            while self._is_blocked:
                self._connection.drain_events(TIMEOUT_SECONDS)

    def publish(self, messages: Sequence[str]) -> None:
        """Each to every topic, in each format. It returns when all are confirmed."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        self._unconfirmed.clear()
        last_tags = []
        try:
            with self._translated():
                for message in messages:
                    for key, copy in self._copies(message):
                        self._last_tag += 1
                        self._unconfirmed.add(self._last_tag)
                        # A mandatory message that finds no queue comes back, which raises.
                        self._channel.basic_publish(
                            copy, self._bus.exchange, key, mandatory=True, timeout=_left(deadline)
                        )
                    last_tags.append(self._last_tag)
                while self._unconfirmed:
                    self._connection.drain_events(_left(deadline))
        finally:
            first_in_doubt = min(self._unconfirmed, default=self._last_tag + 1)
            self.confirmed = sum(tag < first_in_doubt for tag in last_tags)

    def close(self) -> None:
        with suppress(KaonError), self._translated():
            self._connection.close()
        self.is_open = False

    def _declare(self) -> None:
        """What exists is taken as it is. What does not is made as a listener will expect it."""
        bus, channel = self._bus, self._channel
        is_durable = bus.amqp_durable_queues or bus.rabbit_quorum_queue
        kind = {"durable": is_durable, "auto_delete": bus.amqp_auto_delete}
        try:
            channel.exchange_declare(bus.exchange, "topic", passive=True)
        except amqp.NotFound:
            channel.exchange_declare(bus.exchange, "topic", **kind)
        for key in _keys(bus):
            try:
                channel.queue_declare(key, passive=True)
            except amqp.NotFound:
                channel.queue_declare(key, arguments=_queue_arguments(bus), **kind)
            channel.queue_bind(key, bus.exchange, key)

    def _copies(self, message: str) -> Iterator[tuple[str, amqp.Message]]:
        fields = msgspec.json.decode(message, type=dict[str, msgspec.Raw])
        message_id = msgspec.json.decode(fields["message_id"], type=uuid.UUID)
        for driver in self._bus.drivers:
            for key in _keys(self._bus):
                # A listener passes over one that it has just seen, so a repeat keeps its own.
                unique_id = uuid.uuid5(message_id, f"{driver} {key}").hex
                body = msgspec.json.encode({**fields, "_unique_id": unique_id})
                if driver == "messagingv2":
                    envelope = {"oslo.version": "2.0", "oslo.message": body.decode()}
                    body = msgspec.json.encode(envelope)
                yield (
                    key,
                    amqp.Message(
                        body,
                        content_type="application/json",
                        content_encoding="utf-8",
                        delivery_mode=2,  # on disk, if its queue is durable
                    ),
                )

    def _on_ack(self, tag: int, and_earlier: bool) -> None:
        self._unconfirmed -= {t for t in self._unconfirmed if t <= tag} if and_earlier else {tag}

    def _on_nack(self, *_: object) -> None:
        raise MessageNacked

    def _set_blocked(self, is_blocked: bool) -> None:
        self._is_blocked = is_blocked

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (OSError, amqp.AMQPError, MessageNacked) as error:
            broker = f"The broker at {self._broker}"
            if self._is_blocked and isinstance(error, TimeoutError):
                raise KaonError(f"{broker} {_BLOCKED}.") from None
            self.is_open = False
            self._connection.collect()
            if isinstance(error, MessageNacked):
                raise KaonError(f"{broker} rejects a message, as for a full queue.") from None
            cause = str(error).rstrip(".") or "no answer"
            is_too_large = isinstance(error, amqp.PreconditionFailed) and "message size" in cause
            raise (TooLarge if is_too_large else KaonError)(f"{broker}: {cause}.") from None


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _keys(bus: Bus) -> list[str]:
    """Routing keys, and queues' names. All of Neutron's notifications have the priority info."""
    return [f"{topic}.info" for topic in bus.topics]


def _queue_arguments(bus: Bus) -> dict[str, str | int]:
    arguments: dict[str, str | int] = {
        "x-queue-type": "quorum",
        "x-delivery-limit": bus.rabbit_quorum_delivery_limit,
        "x-max-in-memory-length": bus.rabbit_quorum_max_memory_length,
        "x-max-in-memory-bytes": bus.rabbit_quorum_max_memory_bytes,
    }
    return {name: value for name, value in arguments.items() if value and bus.rabbit_quorum_queue}


def _tls_options(bus: Bus, broker: Broker) -> dict[str, object]:
    return {
        "cert_reqs": ssl.CERT_REQUIRED,
        "ca_certs": bus.ssl_ca_file,
        "certfile": bus.ssl_cert_file,
        "keyfile": bus.ssl_key_file,
        "server_hostname": broker.host if bus.ssl_enforce_hostname_verification else None,
        "tls_minimum_version": _TLS_VERSIONS.get(bus.tls_minimum_version),
        "tls_maximum_version": _TLS_VERSIONS.get(bus.tls_maximum_version),
    }
