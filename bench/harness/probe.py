"""Times readings from a producer's send, through a job, to the receipt of their alarms.

The producer, the consumer and the relay are each a process, so that none waits for another's interpreter.
"""

import json
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from multiprocessing.process import BaseProcess
from multiprocessing.queues import Queue

from .brokers import Send, Topic
from .process import Failure

RATE = 10_000
ALARM_EVERY = 20
LIMIT = 99
PATIENCE_SECONDS = 120
# The brokers' clients have threads, which a fork would lose.
PROCESSES = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class Schedule:
    """In seconds."""

    warm_up: int
    measured: int

    @property
    def readings(self) -> int:
        return RATE * (self.warm_up + self.measured)


@contextmanager
def background(work: Callable[..., None], *args: object) -> Iterator[BaseProcess]:
    process = PROCESSES.Process(target=work, args=args, daemon=True)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def send_reading(send: Send, number: int, value: float) -> None:
    device = number * 7919 % 1009
    send(str(device), b'{"deviceId":%d,"timestamp":%d,"data":{"var1":0.25,"var2":%r}}' % (device, number, value))


def await_job(readings: Topic, alarms: Topic) -> None:
    """Sends one alarm through, so that the job's start is no part of the warm-up."""
    with readings.producer() as send:
        send_reading(send, -1, LIMIT + 1)
    if next(alarms.messages(PATIENCE_SECONDS), None) is None:
        raise Failure(f"the job raised no alarm within {PATIENCE_SECONDS} s")


def produce(topic: Topic, schedule: Schedule) -> None:
    """A reading's timestamp is its number. One that breaks the limit does so by the time at which it was sent."""
    with topic.producer() as send:
        start = time.monotonic()
        for number in range(schedule.readings):
            if number % 10 == 0:
                time.sleep(max(0, start + number / RATE - time.monotonic()))
            send_reading(send, number, LIMIT + time.monotonic() if number % ALARM_EVERY == 0 else 1.5)


def relay(readings: Topic, alarms: Topic) -> None:
    """The floor: no checkpoints, and nothing between the two clients."""
    with alarms.producer() as send:
        for reading in map(json.loads, readings.messages(PATIENCE_SECONDS)):
            if (value := reading["data"]["var2"]) > LIMIT:
                alarm = {"timestamp": reading["timestamp"], "alarmValue": value}
                send(str(reading["deviceId"]), json.dumps(alarm).encode())


def receive(topic: Topic, schedule: Schedule, results: "Queue[list[float]]") -> None:
    """Reports the delay of each alarm after the warm-up, in milliseconds."""
    delays = {}
    for message in islice(topic.messages(PATIENCE_SECONDS), 1 + schedule.readings // ALARM_EVERY):
        now, alarm = time.monotonic(), json.loads(message)
        if alarm["timestamp"] >= RATE * schedule.warm_up:
            delays[alarm["timestamp"]] = (now - (alarm["alarmValue"] - LIMIT)) * 1000
    results.put(list(delays.values()))
