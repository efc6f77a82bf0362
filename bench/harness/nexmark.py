"""Seeded events in the shape of Nexmark's: 1 person, 3 auctions and 46 bids in every 50, under 4 s out of order."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

TABLES = ("person", "auction", "bid")
START = datetime(2024, 3, 9, 23, 59)
PLACES = [("Salem", "OR"), ("Nampa", "ID"), ("Fresno", "CA"), ("Tacoma", "WA"), ("Mesa", "AZ"), ("Cody", "WY")]
BLOCK = 25
"""So many events are shuffled among themselves."""

Event = tuple[str, dict[str, Any]]


class Market:
    def __init__(self, events: int, seed: int) -> None:
        self.random = Random(seed)
        self.step, self.open_lots = max(1, 120_000 // events), max(12, min(100, events // 2000))
        self.people = self.lots = 0

    def word(self, letters: int) -> str:
        return "".join(self.random.choices("abcdefgh", k=letters))

    def recent(self, count: int, span: int) -> int:
        return 1000 + count - 1 - int(min(count, span) * self.random.random() ** 2)

    def price(self, digits: int) -> int:
        return int(10 ** self.random.uniform(2, digits))

    def event(self, number: int) -> Event:
        time = number * self.step + self.random.randrange(self.step)
        if number % 50 == 0:
            return "person", self.person(time)
        return ("auction", self.auction(time)) if number % 50 < 4 else ("bid", self.bid(time))

    def person(self, time: int) -> dict[str, Any]:
        self.people += 1
        city, state = self.random.choice(PLACES)
        names = (["Ada", "Bo", "Cyrus", "Dina", "Emil", "Faye"], ["Oak", "Pike", "Quill", "Reed"])
        return {
            "id": 999 + self.people,
            "name": " ".join(map(self.random.choice, names)),
            "emailAddress": f"{self.word(5)}@{self.word(3)}.test",
            "creditCard": f"0000 0000 0000 {self.random.randrange(10000):04}",
            "city": city,
            "state": state,
            "dateTime": stamp(time),
            "extra": self.word(4),
        }

    def auction(self, time: int) -> dict[str, Any]:
        self.lots += 1
        first = self.price(6)
        return {
            "id": 999 + self.lots,
            "itemName": self.word(6),
            "description": self.word(12),
            "initialBid": first,
            "reserve": first + self.price(6),
            "dateTime": stamp(time),
            "expires": stamp(time + self.random.randint(1000, 20000)),
            "seller": self.recent(self.people, 1000),
            "category": self.random.randint(10, 14),
            "extra": self.word(4),
        }

    def bid(self, time: int) -> dict[str, Any]:
        url = f"http://b.test/{self.word(2)}/{self.word(2)}/{self.word(1)}"
        channel = self.random.choice(["Apple", "Google", "Facebook", "Baidu"])
        if self.random.random() < 0.3:
            number = self.random.randrange(12)
            channel, url = f"ch-{number}", url + (f"?a=1&channel_id={number + 40}" if number % 4 else "")
        return {
            "auction": self.recent(self.lots, self.open_lots),
            "bidder": self.recent(self.people, 1000),
            "price": self.price(8),
            "channel": channel,
            "url": url,
            "dateTime": stamp(time),
            "extra": self.word(self.random.randint(1, 3)),
        }


def stamp(millis: int) -> str:
    return (START + timedelta(milliseconds=millis)).isoformat(" ", "milliseconds")


def events(count: int, seed: int) -> Iterator[Event]:
    market = Market(count, seed)
    for first in range(0, count, BLOCK):
        block = [market.event(number) for number in range(first, min(count, first + BLOCK))]
        if BLOCK * market.step < 4000:
            market.random.shuffle(block)
        yield from block


def write(folder: Path, count: int, seed: int, parts: int) -> None:
    """A folder of JSON Lines files for each table."""
    with ExitStack() as stack:
        files = {}
        for table in TABLES:
            (folder / table).mkdir(parents=True)
            files[table] = [stack.enter_context((folder / table / f"part-{n}.jsonl").open("w")) for n in range(parts)]
        for number, (table, row) in enumerate(events(count, seed)):
            files[table][number % parts].write(json.dumps(row, separators=(",", ":")) + "\n")
