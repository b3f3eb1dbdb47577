from contextlib import closing

import numpy as np
import pytest

from ernie_pt import ErnieTokenizer, InputError
from propeller_data.options import ExampleOptions
from propeller_data.protocol import Share
from propeller_data.shards.shard_set import open_corpus
from propeller_data.streams.pretraining import PretrainStream
from tests.support import run_cli
from tests.support.samples import build, ids_in, units_in, write_jsonl

ENTITIES = ["New York Times", "哈尔滨", "冰雪大世界"]


@pytest.fixture
def units(tmp_path, vocab):
    def units(record, lexicon=(), vocab=vocab, **options):
        (tmp_path / "list.txt").write_text("\n".join(lexicon), encoding="utf-8")
        lists = [tmp_path / "list.txt"] if lexicon else []
        build(write_jsonl(tmp_path / "in.jsonl", [record]), vocab, tmp_path / "out", lexicon=lists, **options)
        return " / ".join("|".join(sentence) for sentence in units_in(tmp_path / "out"))

    return units


@pytest.mark.parametrize("algorithm", ["wordpiece", "unigram", "bpe"])
def test_words_are_found_with_any_kind_of_vocabulary(units, vocabs, algorithm):
    found = units("The well-known reader didn't buy 1,000.5 maps (twice) today.", vocab=vocabs / algorithm)
    assert found == "the|well-known|reader|didn't|buy|1,000.5|maps|(|twice|)|today|."


def test_chinese_is_cut_unless_it_is_already(units):
    assert units("我们昨天用GPS参观了哈尔滨。") == "我们|昨天|用|gps|参观|了|哈尔滨|。"
    assert units("我 们昨天 用GPS 参观了 哈尔滨 。") == "我|们昨天|用gps|参观了|哈尔滨|。"
    assert units("我们用 GPS 参观了北京") == "我们|用|gps|参观|了|北京"
    assert units("我们昨天参观了北京", chinese_words="spaces") == "我们昨天参观了北京"


def test_traditional_characters_are_cut_like_simplified_ones(units, tmp_path):
    text = "當西羅馬帝國滅亡之後"
    (tmp_path / "words.txt").write_text(
        "\n".join(["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *text]), encoding="utf-8"
    )
    assert units(text, vocab=tmp_path / "words.txt").endswith("帝國|滅亡|之後")


def test_the_longest_whole_word_match_wins(units):
    lexicon = ["new york", "New  York Times\t12", "York Times today", "Yahoo! Japan", "参观了哈尔滨 3 n"]
    assert (
        units("The New York Times today. New York Timeshare.", lexicon)
        == "the|newyorktimes|today|. / newyork|timeshare|."
    )
    assert units("A café owner.", ["cafe\u0301 owner"]) == "a|cafeowner|."
    assert units("Read Yahoo! Japan again.", lexicon) == "read|yahoo!japan|again|."
    assert units("我们 参观 了 哈尔滨 。", lexicon) == "我们|参观了哈尔滨|。"


def test_given_spans_are_units(units):
    assert units({"text": " Her old  jazz books.", "spans": [[5, 14]]}) == "her|oldjazz|books|."
    record = {"text": "我们参观图书馆。", "spans": [{"start": 2, "end": 6, "label": "X"}]}
    assert units(record) == "我们|参观图书|馆|。"
    with pytest.raises(InputError, match=r"line 1: the span \[2, 9\]"):
        units({"text": "short", "spans": [[2, 9]]})


def test_a_lexicon_as_people_save_it(tmp_path, corpus, vocab):
    (tmp_path / "clean").write_bytes("\n".join([*ENTITIES, ""]).encode())
    (tmp_path / "saved").write_bytes(" \r\n\r\n".join(ENTITIES).encode("utf-16"))
    clean, saved = (
        build(corpus, vocab, tmp_path / "out", lexicon=[tmp_path / n]) for n in ("clean", "saved")
    )
    assert (
        clean.train[0].checksum
        == saved.train[0].checksum
        != build(corpus, vocab, tmp_path / "out").train[0].checksum
    )


def masked_shares(folder, entity):
    """For each time that the trainer sees the entity, the share of its tokens that are targets."""
    tokenizer = ErnieTokenizer.from_pretrained(folder)
    pieces = [piece.lstrip("#▁") for piece in tokenizer.spec.pieces]
    stream = PretrainStream(
        [open_corpus(folder)], ExampleOptions(max_seqlen=64), tokenizer.token_space, seed=1
    )
    with closing(stream.open(Share(1000, 1000))) as steps:
        (batch,) = next(steps).batches
    ids, masked = batch.token_ids.copy(), np.zeros(len(batch.token_ids))
    ids[batch.target_positions], masked[batch.target_positions] = batch.target_ids, 1
    text, wanted = "".join(pieces[token] for token in ids), entity.lower().replace(" ", "")
    by_character = np.repeat(masked, [len(pieces[token]) for token in ids])
    return {
        by_character[at : at + len(wanted)].mean() for at in range(len(text)) if text.startswith(wanted, at)
    }


@pytest.mark.parametrize("algorithm", ["wordpiece", "unigram"])
def test_a_listed_entity_is_always_masked_whole(tmp_path, corpus, vocabs, algorithm):
    (tmp_path / "list.txt").write_text("\n".join(ENTITIES), encoding="utf-8")
    build(corpus, vocabs / algorithm, tmp_path / "listed", lexicon=[tmp_path / "list.txt"])
    for entity in ENTITIES:
        assert masked_shares(tmp_path / "listed", entity) == {0, 1}
    build(corpus, vocabs / algorithm, tmp_path / "plain")
    assert masked_shares(tmp_path / "plain", "New York Times") - {0, 1}


def test_phrases_are_mined_from_files_and_from_a_pipe(tmp_path, vocab):
    draw = np.random.default_rng(0)
    words = ["".join(draw.choice(list("abcdeinorst"), 6)) for _ in range(300)]
    chosen = [*words, "new york times", "our lighthouse, keeper"]
    source = write_jsonl(
        tmp_path / "in.jsonl",
        ["same notice always\n" + " ".join(draw.choice(chosen, 50)) for _ in range(100)],
    )
    build(source, vocab, tmp_path / "out", mine_phrases=100)
    phrases = set((tmp_path / "out" / "phrases.txt").read_text().splitlines())
    assert phrases == {"new york", "york times", "new york times", "our lighthouse"}
    assert not {"new", "york"} & {unit for sentence in units_in(tmp_path / "out") for unit in sentence}
    flags = ["--vocab", vocab, "--out", tmp_path / "piped", "--mine_phrases", 100, "--valid_ratio", 0]
    run_cli("build", "-", *flags, input=source.read_text())
    assert (
        units_in(tmp_path / "piped") == units_in(tmp_path / "out") and len(ids_in(tmp_path / "piped")) == 100
    )
