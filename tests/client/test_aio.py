import asyncio

import pytest

import mixwell
from mixwell import aio
from mixwell_cli.nodes import Node, NodeSettings
from tests.samples import reviews


@pytest.fixture(scope="module", params=["embedded", "local"])
def address(request):
    with Node(NodeSettings()) as node:
        if request.param == "local":
            node.add_cluster(2)
        yield node.address or None


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_every_verb_of_a_model_has_its_twin(kind):
    verbs = {name for name in dir(getattr(mixwell, kind)) if not name.startswith("_")}
    assert verbs <= set(dir(getattr(aio, kind)))


def test_the_verbs(address, name, tmp_path):
    texts, labels = reviews(600)

    async def chunks():
        for start in 200, 300:
            await asyncio.sleep(0)
            yield texts[start : start + 100], labels[start : start + 100]

    async def main():
        async with aio.connect(address) as mw:
            model = await mw.classifier(name, method="pa")
            assert await model.train(texts[:200], labels[:200]) == await model.train_stream(chunks()) == 200
            async with model.writer() as writer:
                for text, label in zip(texts[400:], labels[400:], strict=True):
                    await writer.add(text, label)
            assert (await model.mix()).examples == 600
            assert await asyncio.gather(*map(model.predict_one, texts[:100])) == labels[:100]
            await model.save(tmp_path / "copy")
            copy = await mw.load(tmp_path / "copy", name + "-copy")
            assert (await copy.predict(texts)).tolist() == model.blocking.predict(texts).tolist()
            with pytest.raises(mixwell.InvalidInput, match="1 examples, but 2 labels"):
                await model.train(["a"], [1, 2])

    asyncio.run(main())


def test_a_stream_leaves_the_loop_free_and_stops_when_cancelled(address, name):
    async def main():
        stalled, ended = asyncio.Event(), asyncio.Event()

        async def chunks():
            try:
                yield [{"x": 1}], [1.0]
                stalled.set()
                await asyncio.Event().wait()
            finally:
                ended.set()

        mw = await aio.connect(address)
        training = asyncio.create_task((await mw.regressor(name)).train_stream(chunks()))
        await stalled.wait()
        assert name in await mw.models()
        training.cancel()
        await asyncio.wait_for(ended.wait(), 10)
        await mw.close()

    asyncio.run(main())
