"""The payloads' classes come in parts, each imported when it is first needed, for the sake of the start.

Making them all takes 8 ms and 1.4 MB, and a turn without tools meets a quarter of them.
"""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType

import msgspec

from handrail.errors import HandrailError


class MissingPayloads(HandrailError):
    """A part cannot be imported: the process is out of file descriptors, say, or our files are gone."""


class Payload(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """Decoded JSON holds no cycles, so the garbage collector need not look at it."""


class Payloads(Mapping[str, type]):
    """The class of each event type.

    Args:
        package: Where the parts are.
        parts: Their names, the most needed first.
        events: The name of each event type's class.
        names: Those of all classes.
    """

    def __init__(
        self, package: str, parts: Sequence[str], events: Mapping[str, str], names: Sequence[str]
    ) -> None:
        self._package = package
        self._parts = parts
        self._events = events
        self._names = names
        self._found: dict[str, type] = {}

    def __getitem__(self, event_type: str) -> type:
        return self.named(self._events[event_type])

    def __iter__(self) -> Iterator[str]:
        return iter(self._events)

    def __len__(self) -> int:
        return len(self._events)

    def import_first_part(self) -> None:
        self._import(self._parts[0])

    def named(self, name: str) -> type:
        """Serves as the package's `__getattr__`."""
        if name not in self._found:
            if name not in self._names:
                raise AttributeError(f"module {self._package!r} has no attribute {name!r}")
            parts = map(self._import, self._parts)
            self._found[name] = next(getattr(part, name) for part in parts if hasattr(part, name))
        return self._found[name]

    def _import(self, part: str) -> ModuleType:
        try:
            return importlib.import_module(f"{self._package}.{part}")
        except (ImportError, OSError) as error:
            raise MissingPayloads(f"Cannot import the classes of Copilot's events: {error}") from error
