"""A node is the same in both columns of an edge list."""

from mixwell.iterative.edges import Columns
from mixwell.readers import edge_lists


def test_a_column_of_whole_numbers_may_have_points(tmp_path):
    (path := tmp_path / "links.csv").write_text("source,target\n1,20.0\n20,1.0\n")
    sources, targets, _ = edge_lists.read(path, Columns(), {})
    assert (sources.to_pylist(), targets.to_pylist()) == ([1, 20], [20, 1])
