"""The cluster over time, as a web page and in a terminal."""
