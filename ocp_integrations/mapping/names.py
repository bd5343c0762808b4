"""Node ids: the developer's names, cut to fit the schema and made unique."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

from msgspec import Struct

from ocp_integrations.document.text import ID_LENGTH, fit

# Room for ".a<n>", "#<n>" and ":out" within the schema's limit.
_NODE_LENGTH = ID_LENGTH - 20


class Names(Struct):
    """Hands out unique ids. The second thing named `write` gets `write#2`."""

    _ids: dict[tuple[Hashable, str], str] = {}
    taken: dict[str, int] = {}

    def copy(self) -> "Names":
        return Names(self._ids.copy(), self.taken.copy())

    def id_of(self, owner: Hashable, name: str) -> str:
        node = self._ids.get((owner, name))
        if node is None:
            node = self._ids[owner, name] = self.fresh(name)
        return node

    def fresh(self, name: str) -> str:
        return self.unused(node_id(name))

    def unused(self, wanted: str) -> str:
        node = wanted
        while node in self.taken:
            self.taken[wanted] += 1
            node = f"{wanted}#{self.taken[wanted]}"
        self.taken[node] = 1
        return node


def node_id(name: str) -> str:
    return fit(name or "unnamed", _NODE_LENGTH)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Make names unique, for a framework that lets pieces share one: `a`, `a` becomes `a`, `a#2`."""
    return list(_distinct_names(tuple(names)))


@lru_cache(maxsize=1024)
def _distinct_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(Names().fresh, names))
