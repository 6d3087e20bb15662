"""Seeded inputs of the multiply and similarity benchmarks."""

import gzip
import json
from itertools import product

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import data_file


def uniform_pair(scale, log_density):
    shape = (2**scale, 2**scale)
    return [sp.random_array(shape, density=2.0**log_density, format="csr", rng=seed) for seed in (0, 1)]


def rmat(scale, edge_factor=16, seed=0):
    """Graph500's recursive graph (Chakrabarti, Zhan and Faloutsos, 2004), with its nodes shuffled."""
    random, edges = np.random.default_rng(seed), edge_factor << scale
    rows, columns = np.zeros((2, edges), np.int32)
    for _ in range(scale):
        draw = random.random(edges, np.float32)
        rows = 2 * rows + (draw >= 0.76)
        columns = 2 * columns + (((draw >= 0.57) & (draw < 0.76)) | (draw >= 0.95))
    order = random.permutation(1 << scale).astype(np.int32)
    return sp.csr_array((random.random(edges), (order[rows], order[columns])), shape=(1 << scale,) * 2)


def newsgroup_posts(split):
    with gzip.open(data_file(f"text/20news-{split}.jsonl.gz"), "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def newsgroups_tfidf():
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = [post["text"] for split in ("train", "test") for post in newsgroup_posts(split)]
    return sp.csr_array(TfidfVectorizer().fit_transform(texts).sorted_indices())


def names_tfidf(count=100_000, seed=0):
    """Made-up company names, from words of Zipf frequencies, as tf-idf of their letter 3-grams."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    random = np.random.default_rng(seed)
    onsets = [*"bcdfghjklmnprstvwz", "br", "ch", "gr", "pr", "sh", "st", "tr"]
    syllables = list(map("".join, product(onsets, [*"aeiou", "ea", "ou"], ["", *"nrls"])))
    words = ["".join(random.choice(syllables, random.integers(2, 4))) for _ in range(20_000)]
    zipf = 1 / np.arange(10, len(words) + 10)
    chosen = random.choice(len(words), (count, 2), p=zipf / zipf.sum())
    endings = random.choice(["", " inc", " ltd", " llc", " group", " and sons", " holdings"], count)
    names = [f"{words[a]} {words[b]}{ending}" for (a, b), ending in zip(chosen, endings, strict=True)]
    return sp.csr_array(
        TfidfVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(names).sorted_indices()
    )
