"""The count of the inputs that one explanation asks the classifier about, and the limit that --max_queries sets."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from explainers.core.settings import check_counts


@dataclass(frozen=True)
class QueryLimit:
    """The setting that the searches of all kinds share.

    Args:
        max_queries: The most distinct inputs that one explanation may ask the classifier about. A result that this
            cuts short is valid, but may not be minimal.
    """

    max_queries: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.max_queries is not None:
            check_counts(self, max_queries=10**9)


class OutOfQueries(Exception):
    """A search needs more queries than it has left. The engine then records the results that it has so far."""


class QueryBudget:
    """One explanation's queries. A search pays for inputs here before it asks the classifier about them.

    An input counts even if its answer is cached, so that an explanation does not depend on those before it.
    """

    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        self.spent = 1
        """The number of inputs paid for. The first is the row itself."""
        self.ran_out = False
        """Whether the search was refused an input."""
        self._paid: set[int] = set()

    @property
    def left(self) -> float:
        return math.inf if self.limit is None else self.limit - self.spent

    def mark_paid(self, original: Hashable) -> None:
        """Note which input the row itself is, so that asking about it again is free."""
        self._paid.add(hash(original))

    def pay_for(self, inputs: Iterable[Hashable]) -> None:
        """Pay for all of the inputs that are new, or raise `OutOfQueries` and pay for none."""
        new = set(map(hash, inputs)) - self._paid
        if not self.take(len(new)):
            raise OutOfQueries
        self._paid |= new

    def affordable(self, inputs: Iterable[Hashable]) -> list[bool]:
        """Pay for as many of the inputs as possible, in order, and return which of them may be asked about."""
        allowed = []
        for key in map(hash, inputs):
            allowed.append(key in self._paid or self.take(1))
            if allowed[-1]:
                self._paid.add(key)
        return allowed

    def take_up_to(self, count: int, keep: int = 0) -> int:
        """Pay for as many of `count` new inputs as leave `keep` queries, and return their number."""
        granted = int(max(0, min(count, self.left - keep)))
        self.spent, self.ran_out = self.spent + granted, self.ran_out or granted < count
        return granted

    def take(self, count: int, keep: int = 0) -> bool:
        """Pay for `count` new inputs if that leaves `keep` queries, and return whether it did."""
        if count > self.left - keep:
            self.ran_out = True
            return False
        self.spent += count
        return True
