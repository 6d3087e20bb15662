"""Rank the pages of a link graph: overall, and as seen from the best one.

python examples/link_ranking.py                 # a made-up site
python examples/link_ranking.py links.txt.gz    # one `from to` pair a line
"""

import sys

import mixwell

LINKS = [
    ("home", "docs"),
    ("home", "blog"),
    ("docs", "home"),
    ("docs", "install"),
    ("install", "home"),
    ("blog", "home"),
    ("blog", "release"),
    ("release", "install"),
    ("old page", "home"),
]


def show(title, ranking):
    print(title)
    for node, score, in_links in ranking.top(5):
        print(f"  {score:.4f}  {node}  ({in_links} in-links)")


def main(graph=LINKS):
    with mixwell.connect() as mw:
        overall = mw.pagerank(graph)
        show("Overall", overall)
        best = overall.top(1)[0].node
        show(f"As seen from {best}", mw.pagerank(graph, personalization={best: 1}))


if __name__ == "__main__":
    main(*sys.argv[1:])
