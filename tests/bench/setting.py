"""What every suite is given: the shared servers, and how much to measure."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stack import Kafka, MySQL, Redis

SMALLEST = 1000


@dataclass
class Setting:
    mysql: MySQL
    redis: Redis
    kafka: Kafka
    contestants: list[str]
    scale: float
    warm_ups: int
    rounds: int

    def size(self, full: int, smallest: int = SMALLEST) -> int:
        return max(round(full * self.scale), smallest)

    def turns(self, long: bool = False) -> Iterator[bool]:
        """For each round, whether it counts. `long` ones need no warm-up, and are one fewer."""
        if long:
            return iter([True] * max(self.rounds - 1, 1))
        return (number >= self.warm_ups for number in range(self.warm_ups + self.rounds))


# Measures, checks the outcome, and returns Markdown tables.
Suite = Callable[[Setting], str]


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
