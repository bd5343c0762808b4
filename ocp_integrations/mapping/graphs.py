"""Reachability and cycle removal for directed graphs."""

from collections.abc import Collection, Iterable, Iterator

Edge = tuple[str, str]
Successors = dict[str, list[str]]


def successors_of(edges: Iterable[Edge]) -> Successors:
    successors: Successors = {}
    for source, target in edges:
        successors.setdefault(source, []).append(target)
    return successors


def reachable(successors: Successors, starts: Iterable[str], avoiding: Collection[str] = ()) -> set[str]:
    """The starts and all that they lead to, without entering `avoiding`."""
    seen = {start for start in starts if start not in avoiding}
    frontier = list(seen)
    while frontier:
        for target in successors.get(frontier.pop(), ()):
            if target not in seen and target not in avoiding:
                seen.add(target)
                frontier.append(target)
    return seen


def without_cycles(edges: list[Edge], roots: Iterable[str]) -> list[Edge]:
    """`edges` without the back edges that a depth-first search from each root in turn finds."""
    successors = successors_of(edges)
    on_path: dict[str, bool] = {}
    ways_back: set[Edge] = set()
    for root in roots:
        if root in on_path:
            continue
        on_path[root] = True
        path: list[tuple[str, Iterator[str]]] = [(root, iter(successors.get(root, ())))]
        while path:
            node, targets = path[-1]
            target = next(targets, None)
            if target is None:
                on_path[path.pop()[0]] = False
            elif target not in on_path:
                on_path[target] = True
                path.append((target, iter(successors.get(target, ()))))
            elif on_path[target]:
                ways_back.add((node, target))
    return [edge for edge in edges if edge not in ways_back]
