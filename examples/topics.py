"""The topics of some documents, and which of them are near-duplicates.

python examples/topics.py                       # a few made-up notes
python examples/topics.py posts.jsonl.gz 20     # the column `text` of a table, and 20 topics
"""

import sys

import mixwell

NOTES = [
    "Knead bread dough, then bake in hot oven",
    "Bake bread until crust browns; cool oven slowly",
    "Sourdough bread needs flour, water, salt, hot oven",
    "Night train leaves central station, platform nine",
    "Buy train tickets at station kiosk",
    "Night train leaves central station, platform nine today",
    "Striker scores late goal, wins cup match",
    "Keeper saves goal during final match",
    "Match ends without goal after extra time",
]


def main(path=None, count=3):
    with mixwell.connect() as mw:
        documents = mw.put(path, column="text", min_df=2) if path else mw.put(NOTES)
        for number, words in enumerate(mw.nmf(documents, rank=int(count), seed=0).topics(6), 1):
            print(f"Topic {number}: {' '.join(words)}")

        pairs = mw.similarity(documents, top_k=1, min_score=0.8).get().tocoo()
        found = {
            (*sorted(pair),): score for *pair, score in zip(pairs.row, pairs.col, pairs.data, strict=True)
        }
        print(f"Near-duplicate pairs: {len(found)}")
        for first, second in sorted(found, key=found.get, reverse=True)[:10]:
            print(f"Documents {first + 1} and {second + 1}: cosine {found[first, second]:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
