"""Made-up text, and shards read back in a form that is easy to compare."""

import itertools
import json
import random

import numpy as np
from hypothesis import strategies

from ernie_pt import BuildOptions, ErnieTokenizer, build_shards
from propeller_data.shards.records import read_documents

_ENGLISH = (
    ["The keeper", "Nobody", "A café owner", "Her brother", "Dr. Smith", "The well-known painter"],
    ["read", "didn't like", "praised", "bought", "quickly forgot", "visited"],
    [
        "the New York Times",
        "a lighthouse",
        "1,000.5 maps",
        "new books",
        "Yahoo! Japan",
        "some old jazz",
        "York",
    ],
    ["today.", "in winter.", "again!", "at times.", "(twice)."],
)
_CHINESE = (
    ["我们", "渔民", "他的朋友", "学生", "看守人"],
    ["昨天", "经常", "已经", "用GPS"],
    ["参观了", "离开了", "喜欢", "介绍了"],
    ["哈尔滨", "灯塔", "冰雪大世界", "北京", "图书馆"],
    ["。", "！", "，然后回家。"],
)
AWKWARD_TEXT = strategies.text(
    "the Keepr.,!'-1#哈尔滨。é\u0301İΣßあ€🙂\t\x0b\x1c\x85\xa0\u3000\u200b\u2028\ufffd\U00020000\U0002b820",
    max_size=60,
)


def made_up_sentences(count, seed=0):
    """A list for each document; every third is Chinese."""
    draw = random.Random(seed)
    kinds = itertools.islice(itertools.cycle([(" ", _ENGLISH), (" ", _ENGLISH), ("", _CHINESE)]), count)
    return [[gap.join(map(draw.choice, slots)) for _ in range(draw.randint(5, 12))] for gap, slots in kinds]


def made_up_documents(count, seed=0):
    return [
        ("" if number % 3 == 2 else " ").join(each)
        for number, each in enumerate(made_up_sentences(count, seed))
    ]


def write_jsonl(path, records):
    lines = (
        json.dumps({"text": each} if isinstance(each, str) else each, ensure_ascii=False) for each in records
    )
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def build(source, vocab, out, **options):
    options = {"valid_ratio": 0, "num_workers": 1} | options
    return build_shards(BuildOptions(inputs=[str(source)], vocab=str(vocab), out=out, **options))


def _documents(folder, split):
    return (document for shard in sorted(folder.glob(f"{split}-*.gz")) for document in read_documents(shard))


def _by_sentence(document, values):
    return [part.tolist() for part in np.split(values, np.cumsum(document.sentence_lengths)[:-1])]


def ids_in(folder, split="train"):
    """Documents, of sentences, of ids."""
    return [_by_sentence(document, document.token_ids) for document in _documents(folder, split)]


def units_in(folder):
    """Each sentence as a list of its units, spelt without spaces or marks."""
    tokenizer = ErnieTokenizer.from_pretrained(folder)
    sentences = []
    for document in _documents(folder, "train"):
        for ids, segs in zip(
            *(_by_sentence(document, v) for v in (document.token_ids, document.segs)), strict=True
        ):
            runs = itertools.groupby(
                zip(segs, tokenizer.convert_ids_to_tokens(ids), strict=True), lambda x: x[0]
            )
            sentences.append(["".join(token.lstrip("#▁") for _, token in run) for _, run in runs])
    return sentences
