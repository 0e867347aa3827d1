"""functools.cached_property without the lock that it has in Python 3.11.

That lock is shared by all instances, so a peer that waits for the others inside one would keep them out of theirs.
"""

import functools
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return instance.__dict__.setdefault(self.attrname, self.func(instance))
