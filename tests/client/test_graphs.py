"""PageRank on graphs as users bring them, against igraph and LDBC's expected outputs."""

import gzip

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import assume, given
from hypothesis import strategies as st

import mixwell
from tests.shared_data import shared

LINKS = [(10, 2), (2, 7), (7, 10), (7, 2), (7, 2), (5, 5), (5, 2), (2, 99)]


@pytest.fixture(scope="module")
def mw():
    with mixwell.connect() as connection:
        yield connection


def assert_as_igraph(result, links, directed=True, weights=None):
    place_of = {node: place for place, node in enumerate(result.nodes.tolist())}
    graph = igraph.Graph(len(place_of), [(place_of[a], place_of[b]) for a, b in links], directed=directed)
    assert np.abs(result.scores - graph.pagerank(weights=weights)).sum() < 1e-9
    assert result.in_links.tolist() == graph.indegree()


IDS = [st.integers(0, 6), st.integers(-(2**63), 2**63 - 1), st.text("ab 7é", max_size=2)]


@given(
    links=st.sampled_from(IDS)
    .flatmap(lambda ids: st.lists(ids, min_size=1, max_size=8))
    .flatmap(
        lambda ids: st.lists(st.tuples(st.sampled_from(ids), st.sampled_from(ids)), min_size=1, max_size=30)
    ),
    directed=st.booleans(),
    self_links=st.booleans(),
    repeated_links=st.booleans(),
    weighted=st.booleans(),
)
def test_edge_lists_rank_as_in_igraph(mw, links, directed, self_links, repeated_links, weighted):
    weights = [1.0 + 0.5 * weighted * number for number in range(len(links))]
    listed = [(*link, weight) for link, weight in zip(links, weights, strict=True)] if weighted else links
    result = mw.pagerank(listed, directed=directed, self_links=self_links, repeated_links=repeated_links)
    assert result.nodes.tolist() == sorted({node for link in links for node in link})
    kept = [
        (link, weight)
        for link, weight in zip(links, weights, strict=True)
        if self_links or link[0] != link[1]
    ]
    if not repeated_links:
        assume(directed or all(a != b for (a, b), _ in kept))  # igraph cannot count such a link only once
        kept = [(link, 1.0) for link in {link if directed else tuple(sorted(link)) for link, _ in kept}]
    assert_as_igraph(result, [link for link, _ in kept], directed, [weight for _, weight in kept] or None)


@pytest.mark.parametrize(
    ("file", "heading", "line"),
    [
        ("snap.txt", "# Directed graph\n# Nodes: 5 Edges: 8\n# FromNodeId\tToNodeId\n", "{}\t{}\n"),
        ("snap.txt.gz", "# Directed graph\n", "{}\t{}\r\n"),
        ("trailing.tsv", "", "{} {} \n"),
        ("padded.txt", "", "  {}   {}\n\n"),
        ("plain.csv", "", "{},{}\n"),
        ("named.csv", "\ufefffollower,followed\n", '"{}","{}"\n'),
        ("swapped.csv", "Links of May\n\nTarget;Source\n", "{1};{0}\n"),
        ("lines.jsonl", "", '{{"from": {}, "to": {}}}\n'),
    ],
)
def test_every_spelling_of_a_file_gives_the_same_ranking(mw, tmp_path, file, heading, line):
    data = (heading + "".join(line.format(*link) for link in LINKS)).encode()
    (tmp_path / file).write_bytes(gzip.compress(data) if file.endswith(".gz") else data)
    result = mw.pagerank(tmp_path / file)
    assert result.nodes.tolist() == [2, 5, 7, 10, 99]
    assert_as_igraph(result, LINKS)


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("007,7\n7,1\n", ["007", "1", "7"]),
        ("to,be\nbe,NA\nNA,to\nnull,to\n", ["NA", "be", "null", "to"]),
        ("source,target\nann,bob\n", ["ann", "bob"]),
        (f"{2**64 - 1},{2**64 - 2}\n1,1\n", [1, 2**64 - 2, 2**64 - 1]),
        (f"{2**70},-1\n", ["-1", str(2**70)]),
    ],
)
def test_ids_stay_as_they_are_written(mw, tmp_path, text, nodes):
    (tmp_path / "links.csv").write_text(text)
    assert mw.pagerank(tmp_path / "links.csv").nodes.tolist() == nodes


def test_weights_come_from_the_column_that_is_named(mw, tmp_path):
    table = pd.DataFrame(LINKS, columns=["a", "b"]).assign(Weight=np.arange(1.0, 9))
    table.to_csv(tmp_path / "named.csv", index=False)
    table.to_csv(tmp_path / "bare.txt", index=False, header=False, sep=" ")
    pyarrow.parquet.write_table(pa.table(table), tmp_path / "links.parquet")
    for graph in table, pa.table(table), table.to_numpy(), tmp_path / "named.csv", tmp_path / "links.parquet":
        assert_as_igraph(mw.pagerank(graph), LINKS, weights=table.Weight.tolist())
        assert_as_igraph(mw.pagerank(graph, weight=None), LINKS)
    assert_as_igraph(mw.pagerank(tmp_path / "bare.txt", weight=3), LINKS, weights=table.Weight.tolist())
    with pytest.warns(UserWarning, match="column 3 of the edge list is not used"):
        assert_as_igraph(mw.pagerank(tmp_path / "bare.txt"), LINKS)


def test_a_first_row_that_may_be_a_header_is_pointed_out(mw, tmp_path):
    (tmp_path / "links.csv").write_text("fan,idol\nann,bob\nbob,cy\ncy,ann\n")
    with pytest.warns(UserWarning, match="if it is a header"):
        mw.pagerank(tmp_path / "links.csv")
    assert mw.pagerank(tmp_path / "links.csv", reading={"header": True}).nodes.tolist() == [
        "ann",
        "bob",
        "cy",
    ]


def test_networkx_graphs_keep_any_node_and_parallel_links(mw):
    graph = nx.MultiDiGraph([((0, 1), "a"), ((0, 1), "a"), ((0, 1), 3), (3, (0, 1))])
    graph.add_node("alone")
    result = mw.pagerank(graph, personalization={(0, 1), "alone"})
    expected = nx.pagerank(graph, personalization={(0, 1): 1, "alone": 1}, tol=1e-14, max_iter=1000)
    assert result.to_dict() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n2,3\n3\n4,5\n", "line 3"),
        ("1,2\n2,\n4,5\n", "line 2.*a node is missing"),
        ("a,b,weight\n1,2,1\n2,3,-1\n", "line 3.*not negative"),
        ("1\n2\n", "one column"),
        ("# nothing\n", "no rows"),
    ],
)
def test_a_faulty_file_is_refused_at_its_line(mw, tmp_path, text, message):
    (tmp_path / "links.csv").write_text(text)
    with pytest.raises(mixwell.InvalidInput, match=message):
        mw.pagerank(tmp_path / "links.csv")


@pytest.mark.parametrize(
    ("graph", "output", "iterations", "directed"),
    [
        ("pr-dir-input", "pr-dir-output", 14, True),
        ("pr-undir-input", "pr-undir-output", 26, False),
        ("example-directed.e", "example-directed-PR", 2, True),
        ("example-undirected.e", "example-undirected-PR", 2, False),
    ],
)
def test_ldbc_graphalytics(mw, graph, output, iterations, directed):
    path, expected = shared(f"data/graphs/ldbc/{graph}"), np.loadtxt(shared(f"data/graphs/ldbc/{output}"))
    if graph.endswith("input"):  # a vertex, then its neighbours
        rows = [list(map(int, line.split())) for line in path.read_text().splitlines()]
        path = [(row[0], target) for row in rows for target in row[1:]]
    vertices = expected[:, 0].astype(int)
    result = mw.pagerank(path, iterations=iterations, directed=directed, weight=None, nodes=vertices)
    np.testing.assert_allclose([result[vertex] for vertex in vertices], expected[:, 1], rtol=1e-4)


def test_harvard500(mw):
    path = shared("data/graphs/Harvard500.mtx")
    result, matrix = mw.pagerank(path, reverse=True, self_links=False), scipy.io.mmread(path)
    assert result.top(1)[0][:2] == (1, pytest.approx(0.0843, abs=5e-5))
    assert_as_igraph(result, [(j + 1, i + 1) for i, j in zip(matrix.row, matrix.col, strict=True) if i != j])


@pytest.mark.parametrize("solver", ["anderson", "power"])
@pytest.mark.parametrize("file", ["hollins.dat", "p2p-Gnutella31.txt.gz", "soc-Slashdot0902.txt.gz"])
def test_real_graphs(mw, file, solver):
    path = shared(f"data/graphs/{file}")
    links = np.loadtxt(path, int, skiprows=6013 * (file == "hollins.dat"), encoding="latin-1")
    assert_as_igraph(mw.pagerank(links if file == "hollins.dat" else path, solver=solver), links.tolist())


@pytest.mark.parametrize("form", [iter, set, lambda links: nx.DiGraph(links).edges])
@pytest.mark.parametrize("links", [[(1, 2), (2, 7)], [("a", "b"), ("b", "c"), ("c", "b")]])
def test_tuples_are_links_in_any_collection(mw, form, links):
    assert_as_igraph(mw.pagerank(form(links)), links)


@pytest.mark.parametrize("form", [np.array, list])
@pytest.mark.parametrize("rows", [[[1, 2], [2, 7]], [[0, 1, 2], [1, 2, 1], [2, 1, 5]]])
def test_a_square_array_that_could_list_links_must_be_explained(mw, form, rows):
    with pytest.raises(mixwell.InvalidInput, match="list of links or a matrix"):
        mw.pagerank(form(rows))
    assert mw.pagerank(form(rows), columns=(1, 2)).to_dict() == mw.pagerank(list(map(tuple, rows))).to_dict()
    backwards = mw.pagerank(list(map(tuple, rows)), reverse=True)
    assert mw.pagerank(form(rows), columns=(2, 1)).to_dict() == backwards.to_dict()


@pytest.mark.parametrize("rows", [[[0, 1], [1, 1]], [[0, 0.5], [2, 1]], [[0, 2, 1], [1, 0, 4], [3, 1, 0]]])
def test_a_square_array_that_lists_no_links_is_a_matrix(mw, rows):
    expected = nx.pagerank(nx.DiGraph(np.array(rows)), tol=1e-12, max_iter=1000)
    assert mw.pagerank(rows).to_dict() == pytest.approx(expected)


def test_a_dict_is_refused_with_both_ways_to_pass_it(mw):
    with pytest.raises(mixwell.InvalidInput, match=r"DataFrame.*DiGraph"):
        mw.pagerank({"a": ["b"], "b": ["a", "c"]})


def test_a_dok_matrix_is_no_dict(mw):
    weights = np.arange(16.0).reshape(4, 4)
    np.testing.assert_array_equal(mw.put(sp.dok_array(weights)).get().toarray(), weights)
    expected = nx.pagerank(nx.DiGraph(weights), tol=1e-12, max_iter=1000)
    assert mw.pagerank(sp.dok_matrix(weights)).to_dict() == pytest.approx(expected)


def test_the_third_item_of_a_tuple_is_the_weight_by_any_name(mw):
    graph = nx.DiGraph()
    graph.add_weighted_edges_from([("a", "b", 5), ("b", "a", 1), ("a", "c", 1)], "cost")
    expected = nx.pagerank(graph, weight="cost", tol=1e-12, max_iter=1000)
    assert mw.pagerank(graph.edges(data="cost"), weight="cost").to_dict() == pytest.approx(expected)
