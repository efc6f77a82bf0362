"""The Kafka and Pulsar of `scripts/services`, through their makers' own Python clients."""

import functools
import importlib
import json
import sys
import urllib.request
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from types import ModuleType
from typing import Any

from .cache import pip
from .process import Failure

PARTITIONS = 4
Send = Callable[[str, bytes], object]


@functools.cache
def client(name: str) -> ModuleType:
    sys.path.append(str(pip("confluent-kafka", "pulsar-client")))
    return importlib.import_module(name)


def new_name() -> str:
    return f"bench-{uuid.uuid4().hex}"


class Kafka:
    """A topic."""

    ADDRESS = "127.0.0.1:9092"
    SETTINGS = {"bootstrap.servers": ADDRESS, "log_level": 0}

    def __init__(self, partitions: int) -> None:
        self.name, self.partitions = new_name(), partitions
        self.uri = f"kafka://{self.ADDRESS}/{self.name}"

    @classmethod
    @contextmanager
    def topic(cls, partitions: int = PARTITIONS) -> Iterator["Kafka"]:
        topic, api = cls(partitions), client("confluent_kafka.admin")
        admin = api.AdminClient(cls.SETTINGS)
        try:
            admin.create_topics([api.NewTopic(topic.name, partitions)], request_timeout=30)[topic.name].result()
        except api.KafkaException as cause:
            raise Failure(f"cannot make a topic; is `scripts/services up kafka` done? {cause}") from cause
        try:
            yield topic
        finally:
            admin.delete_topics([topic.name])[topic.name].result()

    def fill(self, messages: Iterable[bytes]) -> None:
        """Deals the messages out to the partitions in turn."""
        producer = client("confluent_kafka").Producer({**self.SETTINGS, "linger.ms": 100, "enable.idempotence": True})
        for number, message in enumerate(messages, 1):
            producer.produce(self.name, message, None, number % self.partitions)
            if number % 50_000 == 0:
                producer.flush()
        producer.flush()

    @contextmanager
    def producer(self) -> Iterator[Send]:
        options = {"linger.ms": 1, "enable.idempotence": True, "partitioner": "murmur2_random"}
        producer = client("confluent_kafka").Producer({**self.SETTINGS, **options, "queue.buffering.max.messages": 0})
        yield lambda key, value: producer.produce(self.name, value, key)
        producer.flush()

    def messages(self, quiet: float) -> Iterator[bytes]:
        """The committed messages from the start, until none comes for `quiet` seconds."""
        api = client("confluent_kafka")
        options = {"group.id": new_name(), "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        starts = [api.TopicPartition(self.name, nth, api.OFFSET_BEGINNING) for nth in range(self.partitions)]
        with closing(api.Consumer({**self.SETTINGS, **options})) as consumer:
            consumer.assign(starts)
            while (message := consumer.poll(quiet)) is not None:
                if not message.error():
                    yield message.value()


class Pulsar:
    """A topic in a namespace of its own, with deduplication on."""

    ADDRESS = "pulsar://127.0.0.1:6650"

    def __init__(self, name: str) -> None:
        self.name, self.uri = f"persistent://{name}", f"{self.ADDRESS}/{name}"

    @classmethod
    @contextmanager
    def topic(cls, partitions: int = PARTITIONS) -> Iterator["Pulsar"]:
        space = f"public/{new_name()}"
        cls.admin("PUT", f"namespaces/{space}", {})
        cls.admin("POST", f"namespaces/{space}/deduplication", True)
        cls.admin("PUT", f"persistent/{space}/topic/partitions", partitions)
        try:
            # A subscription that never reads, so that the broker keeps every message.
            cls.admin("PUT", f"persistent/{space}/topic/subscription/keep", {"ledgerId": -1, "entryId": -1})
            yield cls(f"{space}/topic")
        finally:
            cls.admin("DELETE", f"persistent/{space}/topic/partitions?force=true")
            cls.admin("DELETE", f"namespaces/{space}")

    @staticmethod
    def admin(method: str, path: str, body: object = None) -> None:
        url, headers = f"http://127.0.0.1:8080/admin/v2/{path}", {"Content-Type": "application/json"}
        request = urllib.request.Request(
            url, None if body is None else json.dumps(body).encode(), headers, method=method
        )
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60).close()
        except OSError as cause:
            raise Failure(f"{method} {url} failed; is `scripts/services up pulsar` done? {cause}") from cause

    def connect(self) -> Any:
        api = client("pulsar")
        return api.Client(self.ADDRESS, logger=api.ConsoleLogger(api.LoggerLevel.Error))

    @contextmanager
    def producer(self) -> Iterator[Send]:
        with closing(self.connect()) as connection:
            batching = {"batching_enabled": True, "batching_max_publish_delay_ms": 1}
            producer = connection.create_producer(self.name, block_if_queue_full=True, **batching)
            yield lambda key, value: producer.send_async(value, None, partition_key=key)
            producer.flush()

    def messages(self, quiet: float) -> Iterator[bytes]:
        """The messages from the start, until none comes for `quiet` seconds."""
        api = client("pulsar")
        with closing(self.connect()) as connection, suppress(api.Timeout):
            consumer = connection.subscribe(self.name, new_name(), initial_position=api.InitialPosition.Earliest)
            while True:
                yield consumer.receive(int(quiet * 1000)).data()


Topic = Kafka | Pulsar
