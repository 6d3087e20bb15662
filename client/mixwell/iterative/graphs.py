"""From the graphs that users bring to a matrix of links, and between their nodes' ids and its rows."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from mixwell.batch.matrix import Matrix
from mixwell.batch.sources import is_path
from mixwell.inputs import as_list, is_instance
from mixwell.iterative import edges
from mixwell_core.batch.iterative_options import PageRankOptions
from mixwell_core.errors import InvalidInput
from mixwell_core.examples import Strings


class Nodes:
    """The ids of a graph's nodes, in the order of its matrix's rows. They are numbers from 0 unless given."""

    def __init__(self, count: int, ids: np.ndarray | None = None) -> None:
        self.count, self._ids = count, ids
        self._place_of: dict[Any, int] = {}

    @property
    def ids(self) -> np.ndarray:
        return np.arange(self.count) if self._ids is None else self._ids

    def places_of(self, wanted: list[Any]) -> np.ndarray:
        """−1 for what is no node. As text has no types, "7" finds the node 7, and the reverse."""
        if self._ids is None and all(isinstance(node, int | np.integer) for node in wanted):
            return np.array([node if 0 <= node < self.count else -1 for node in wanted], int)
        if not self._place_of:
            self._place_of = {node: place for place, node in enumerate(self.ids.tolist())}

        def respelt(node: Any) -> Any:
            return int(node) if isinstance(node, str) and re.fullmatch(r"-?\d{1,20}", node) else str(node)

        known = self._place_of
        return np.array(
            [known[node] if node in known else known.get(respelt(node), -1) for node in wanted], int
        )

    def packed(self) -> Any:
        """In a form that can be sent."""
        if self._ids is None or self._ids.dtype != object:
            return self._ids
        if all(isinstance(node, str) for node in self._ids):
            return tuple(Strings.of(self._ids.tolist()))
        return self._ids.tolist()

    @staticmethod
    def unpacked(packed: Any, count: int) -> Nodes:
        if isinstance(packed, tuple):
            packed = list(map(Strings(*packed).text, range(count)))
        if isinstance(packed, list):
            packed = np.fromiter(packed, object, count)
        return packed if isinstance(packed, Nodes) else Nodes(count, packed)

    def vector(self, given: Any, name: str, *, strict: bool) -> np.ndarray | None:
        """A value for each node, from a mapping by id, a set of ids, or a sequence in the nodes' order.

        Unless `strict`, ids that are no nodes are left out.
        """
        if given is None:
            return None
        if hasattr(given, "to_dict"):
            given = given.to_dict()
        if isinstance(given, Set):
            given = dict.fromkeys(given, 1.0)
        try:
            values = np.array(list(given.values()) if isinstance(given, Mapping) else given, np.float64)
        except (TypeError, ValueError):
            raise InvalidInput(
                f"{name} must be a dict from node to number, a set of nodes, or a number for each node"
            ) from None
        if not isinstance(given, Mapping):
            return values
        places, vector = self.places_of(list(given)), np.zeros(self.count)
        if strict and (places < 0).any():
            raise InvalidInput(
                f"{name} names {list(given)[places.argmin()]!r}, which is not a node of the graph"
            )
        vector[places[places >= 0]] = values[places >= 0]
        return vector


@dataclass
class Graph:
    links: Any  # a handle, or anything that `put` takes
    nodes: Nodes
    directed: bool = True
    ends: tuple[np.ndarray, np.ndarray] | None = (
        None  # the source and target of each link, if they were listed
    )

    def in_links(self, options: PageRankOptions) -> np.ndarray | None:
        """The counts with repeats, where the matrix that the workers count in cannot show those."""
        if not (self.ends and options.weighted) or (options.directed and self.links.nnz == len(self.ends[0])):
            return None
        ends = self.ends if options.self_links else [end[self.ends[0] != self.ends[1]] for end in self.ends]
        return np.bincount(ends[1] if options.directed else np.concatenate(ends), minlength=self.nodes.count)


def _of_ends(ids: np.ndarray, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> Graph:
    if weights is not None:
        sources, targets, weights = (column[weights > 0] for column in (sources, targets, weights))
    return Graph(
        edges.matrix_of(sources, targets, weights, len(ids)), Nodes(len(ids), ids), ends=(sources, targets)
    )


def _of_networkx(graph: Any, weight: Any, reverse: bool) -> Graph:
    place_of = {node: place for place, node in enumerate(graph)}
    links = list(graph.edges(data=weight, default=1) if weight is not None else graph.edges())
    ends = [
        np.array([place_of[link[end]] for link in links], np.int32) for end in ((1, 0) if reverse else (0, 1))
    ]
    weights = None
    if weight is not None:
        weights = edges.checked_weights([link[2] for link in links], lambda at: f"the link {links[at][:2]}")
    found = _of_ends(np.fromiter(graph, object, len(graph)), ends[0], ends[1], weights)
    found.directed = graph.is_directed()
    return found


def _column(values: Any) -> Any:
    try:
        return (
            values
            if isinstance(values, pa.ChunkedArray)
            else pa.chunked_array([pa.array(values, from_pandas=True)])
        )
    except (pa.ArrowException, OverflowError) as error:
        raise InvalidInput(f"nodes must be all 64-bit integers or all strings: {error}") from None


def of_columns(sources: Any, targets: Any, weights: Any, more_nodes: Any, reverse: bool) -> Graph:
    if not len(sources):
        raise InvalidInput("the edge list has no links")
    columns = [targets, sources] if reverse else [sources, targets]
    if more_nodes is not None and (more_nodes := as_list(more_nodes)):
        columns.append(more_nodes)
    if weights is not None:
        weights = edges.checked_weights(weights, lambda at: f"row {at} of the edge list")
    ids, places = edges.numbered([_column(column) for column in columns])
    return _of_ends(ids, places[0], places[1], weights)


def _gathered(given: Any) -> Any:
    """Tuples from an iterator, a set or a view, as a list: `put` would take them for the rows of a matrix."""
    if isinstance(given, Iterator):
        head = list(itertools.islice(given, 1))
        given = itertools.chain(head, given)
        return list(given) if head and isinstance(head[0], tuple) else given
    is_view = isinstance(given, Iterable) and type(given).__module__.endswith("reportviews")  # NetworkX's
    return list(given) if is_view or isinstance(given, Set) else given


def _is_adjacency(rows: Any, said_to_be_links: bool) -> bool:
    """Whether a square array is a matrix. One of 2 × 2 or 3 × 3 could as well list two or three links."""
    if len(rows) not in (2, 3):
        return True
    values = np.asarray(rows)
    if said_to_be_links or values.dtype.kind not in "biuf":
        return False
    # Nobody lists links between fractions, only between 0 and 1, or with the weight 0.
    is_unusable = not ((values >= 0) & (values < np.inf)).all()  # as a matrix it gets the error that says so
    if is_unusable or np.isin(values, (0, 1)).all() or (values[:, :2] % 1).any() or not values[:, 2:].all():
        return True
    raise InvalidInput(
        f"this {len(rows)} × {len(rows)} array could be a list of links or a matrix of their weights: "
        "say columns=(1, 2) for links, or pass scipy.sparse.csr_array(it) for a matrix"
    )


def _listed_columns(given: Any, wanted: edges.Columns, more_nodes: Any) -> tuple[Any, Any, Any] | None:
    """The sources, targets and weights, if this is an edge list in memory."""
    if isinstance(given, Mapping) and not sp.issparse(given):  # the DOK format is a dict
        raise InvalidInput(
            "a dict could hold columns or each node's neighbours: "
            "pass pandas.DataFrame(it) for columns, or networkx.DiGraph(it) for neighbours"
        )
    said_to_be_links = wanted.ends is not None or more_nodes is not None
    if hasattr(given, "columns"):
        if hasattr(given, "iloc") and given.shape[0] == given.shape[1] and given.index.equals(given.columns):
            return None  # an adjacency matrix
        table = given if hasattr(given, "iloc") else pa.table(given)
        names = list(table.columns) if hasattr(table, "iloc") else table.column_names
        places = wanted.places(names)
        source, target, weights = (None if place is None else table[names[place]] for place in places)
        return source, target, weights
    if isinstance(given, np.ndarray) and given.ndim == 2 and given.shape[1] in (2, 3):
        if len(given) == given.shape[1] and _is_adjacency(given, said_to_be_links):
            return None
        columns = list(np.asarray(given).T)
    elif isinstance(given, list | tuple) and given and isinstance(given[0], tuple | list):
        widths = {len(row) if isinstance(row, tuple | list) else 0 for row in given}
        is_square = isinstance(given[0], list) and widths == {len(given)} and not isinstance(given[0][0], str)
        if is_square and _is_adjacency(given, said_to_be_links):
            return None
        if widths not in ({2}, {3}):
            raise InvalidInput(
                "an edge list needs (source, target) in every row, or (source, target, weight)"
            )
        columns = [list(column) for column in zip(*given, strict=True)]
    else:
        return None
    ends = [str(end) for end in wanted.ends or (1, 2)]
    # These columns have no names, so the one that is no end answers to whatever the weights are called.
    is_named = isinstance(wanted.weight, str) and not wanted.weight.isdecimal()
    spare = wanted.weight if is_named else edges.WEIGHT
    names = [str(at) if str(at) in ends else spare for at in range(1, len(columns) + 1)]
    source, target, weight = wanted.places(names)
    return columns[source], columns[target], None if weight is None else columns[weight]


def graph_of(
    given: Any,
    columns: edges.Columns,
    more_nodes: Any,
    reverse: bool,
    reading: dict[str, Any],
    put: Callable[[Any], Matrix],
) -> Graph:
    """`reading` is for a file, and `put` shards a matrix."""
    first_id: int | None = 0
    if is_path(given):
        from mixwell.readers import edge_lists

        first_id = edge_lists.first_id(given)
        listed = edge_lists.read(given, columns, reading) if first_id is None else None
    else:
        given = _gathered(given)
        listed = _listed_columns(given, columns, more_nodes)
    if listed:
        columns.warn_of_unused()
        return of_columns(*listed, more_nodes, reverse)
    if more_nodes is not None:
        raise InvalidInput("nodes adds nodes to an edge list; this graph has all of its own")
    if is_instance(given, "networkx", "Graph"):
        return _of_networkx(given, columns.weight, reverse)
    links = given if hasattr(given, "shape") and not reverse else put(given)
    ids = np.arange(links.shape[0]) + first_id if first_id else None
    if hasattr(given, "iloc"):
        ids = np.array(given.index, object)
    return Graph(links.T if reverse else links, Nodes(links.shape[0] if links.shape else 0, ids))
