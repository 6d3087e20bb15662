"""Compiles the online kernels, or loads them from numba's cache, by using each once."""

import numpy as np

from mixwell_core.container import unpack
from mixwell_core.examples import Cells, Examples, Fields, Labels, Layout, Sparse, Strings, Targets, frozen
from mixwell_core.features.spec import Features, Product, Split
from mixwell_core.online.diff import Diff
from mixwell_core.online.merge import merge
from mixwell_core.online.model import Model
from mixwell_core.spec import ModelSpec


def warm_up() -> None:
    block = np.ones((1, 1))
    cells = Cells(
        frozen([0, 1], np.int64), frozen([0], np.uint32), frozen([np.nan], np.float64), Strings.of(["é"])
    )
    inputs: list[Examples] = [
        Fields(1, Layout.RECORDS, ("text",), cells=cells),
        Fields(1, Layout.ARRAY, (), frozen(block, np.float32)),
        Fields(1, Layout.ARRAY, (), frozen(block, np.float64)),
        Sparse.of_array(block),
    ]
    targets: dict[str, Targets] = {
        "classifier": Labels([0], frozen([0], np.uint32)),
        "regressor": frozen([0], np.float64),
    }
    for examples in inputs:
        for kind, target in targets.items():
            model = Model(ModelSpec.of(kind=kind))
            model.learn(model.prepare(examples), target)
            model.predict(model.prepare(examples))
            sealed = model.seal()
            model.apply(Diff.from_container(*unpack(merge([sealed, sealed]).to_bytes(), ""), ""), sealed)
            model.whole_base()
            model.facts(with_fields=True)
    # These rules use every kernel that any does, and no regular expression, which would load Arrow.
    rules = [Split("*", " ", max_n=2, idf="bm25", lowercase=False), Product("*", "*")]
    model = Model(ModelSpec.of(kind="regressor", features=Features(rules, hash_size=1, style="jubatus")))
    model.learn(model.prepare(inputs[0]), targets["regressor"])
