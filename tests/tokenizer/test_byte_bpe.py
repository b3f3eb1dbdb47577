"""Byte-level BPE, from training a vocabulary to the rows of each job."""

import itertools
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from tokenizers import Tokenizer

from ernie_pt import ErnieTokenizer, InputError
from ernie_pt.prepare.vocab import VocabOptions, train_vocab
from ernie_pt.tasks.dataset import make_dataset
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.task import Task
from ernie_pt.tokenizer.formats.export import save_for_paddlenlp, save_for_transformers
from propeller_data.shards.records import read_documents
from tests.support import STORED
from tests.support.samples import AWKWARD_TEXT, build, ids_in, made_up_documents, write_jsonl


def train(corpus, out, **options):
    train_vocab(VocabOptions(inputs=[str(corpus)], out=out, algorithm="byte_bpe", **{"size": 400} | options))
    return ErnieTokenizer.from_pretrained(out)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, corpus):
    train(corpus, out := tmp_path_factory.mktemp("bytes") / "vocab", cased=True)
    return out


@pytest.fixture(scope="module")
def tokenizer(folder):
    return ErnieTokenizer.from_pretrained(folder)


def ids(tokenizer, text):
    return tokenizer.encode_with_offsets([text])[0][0]


def test_training_repeats_and_follows_its_options(tokenizer, corpus, tmp_path):
    assert train(corpus, tmp_path / "again", cased=True).spec == tokenizer.spec
    assert len(tokenizer) == 400 and ids(tokenizer, "The Keeper") != ids(tokenizer, "the keeper")
    uncased = train(corpus, tmp_path / "uncased")
    assert uncased.tokenize("In THE Times") == uncased.tokenize("in the times") and "Ġthe" in uncased.vocab
    with pytest.raises(InputError, match="need 261 entries"):
        train(corpus, tmp_path / "small", size=260)


@given(text=AWKWARD_TEXT)
def test_no_text_is_lost_and_the_offsets_cover_it(tokenizer, text):
    text = text.replace("\u0301", "")  # NFC would join it to its letter
    ((found, offsets),) = tokenizer.encode_with_offsets([text])
    assert tokenizer.decode(found) == text
    covered = {at for start, end in offsets for at in range(start, end) if not text[at].isspace()}
    assert covered == {at for at, character in enumerate(text) if not character.isspace()}
    assert not any(text[start:end][:1].isspace() for start, end in offsets)


def test_a_mask_takes_the_space_before_it_but_is_plain_text_in_a_corpus(tokenizer):
    assert ids(tokenizer, "the [MASK].") == [*ids(tokenizer, "the"), tokenizer.mask_id, *ids(tokenizer, ".")]
    ((plain, _),) = tokenizer.cut_plain(["the [MASK]."])
    assert tokenizer.mask_id not in plain and tokenizer.decode(plain) == "the [MASK]."
    assert "".join(tokenizer.readable_tokens(ids(tokenizer, "a new book"))) == "a new book"


def test_shards_hold_the_running_text_in_sentences_and_whole_words(tokenizer, folder, tmp_path):
    texts = ["A zymurgist didn't read. Nobody saw 1,000.5 émus!", "我们参观了哈尔滨。鼹鼠喜欢图书馆。"]
    build(write_jsonl(tmp_path / "in.jsonl", texts), folder, tmp_path / "out")
    documents = ids_in(tmp_path / "out")
    assert [list(itertools.chain(*each)) for each in documents] == [ids(tokenizer, text) for text in texts]
    assert list(map(tokenizer.decode, documents[0])) == [
        "A zymurgist didn't read.",
        " Nobody saw 1,000.5 émus!",
    ]
    units = []
    for document in read_documents(next((tmp_path / "out").glob("train-*.gz"))):
        starts = np.flatnonzero(np.diff(document.segs)) + 1
        units.append([tokenizer.decode(unit) for unit in np.split(document.token_ids, starts)])
    assert "|".join(units[0]) == "A| zymurgist| didn't| read|.| Nobody| saw| 1,000.5| émus|!"
    assert "".join(units[1]) == texts[1] and "鼹鼠" in units[1]


def features(tokenizer, example, task_type, **task):
    maker = FeatureMaker(Task(name="t", task_type=task_type, **task), tokenizer, training=True)
    return make_dataset("rows", [example], maker).features[0]


def test_a_tasks_pairs_follow_the_template():
    tokenizer = ErnieTokenizer.from_pretrained(STORED / "vocab-v2-byte-bpe")
    row = features(tokenizer, Example(0, "here", ["a", "a b"], [("b", 2)]), "span")
    assert (row.token_ids.tolist(), row.type_ids.any()) == ([0, 4, 2, 2, 4, 8, 2], False)
    assert row.reads[row.target].tolist() == [5, 5]


def test_tagged_words_get_the_tokens_of_running_text(tokenizer):
    example = Example(0, "here", ["Nobody", "visited", "Zürich", "鼹", "鼠"], ["O", "O", "B-X", "O", "O"])
    row = features(tokenizer, example, "tagging", labels=("O", "B-X"))
    words = np.split(row.token_ids[:-1], row.reads)[1:]
    assert list(map(tokenizer.decode, words)) == [" Nobody", " visited", " Zürich", "鼹", "鼠"]


@pytest.mark.parametrize("answer", ["Zürich", "鼹鼠", "new books"])
def test_an_answer_is_quoted_exactly(tokenizer, answer):
    passage = "🙂 In  Zürich,\nthe 鼹鼠 bought new books today."
    row = features(tokenizer, Example(0, "here", ["Who?", passage], [(answer, None)]), "span")
    first, last = row.target - 1
    assert passage[row.offsets[first, 0] : row.offsets[last, 1]] == answer


def test_added_words_saving_and_the_export_keep_the_ids(tokenizer, tmp_path):
    grown, _ = tokenizer.with_words(["zymurgy", "天台灯"])
    text = "Some zymurgy, 看天台灯塔 [MASK]"
    assert [token for token in ids(grown, text) if token >= 400] == [400, 401]
    assert grown.decode(ids(grown, text)) == text
    assert save_for_transformers(grown, tmp_path) == []
    peer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    copies = [pickle.loads(pickle.dumps(grown)), ErnieTokenizer.from_pretrained(tmp_path)]
    copies.append(ErnieTokenizer.from_pretrained(tmp_path / "tokenizer.json"))
    for copy, first in itertools.product(copies, made_up_documents(3)):
        expected = peer.encode(first, text)
        assert [part.tolist() for part in copy.encode(first, text)] == [expected.ids, expected.type_ids]
    with pytest.raises(InputError, match="PaddleNLP has no class"):
        save_for_paddlenlp(tokenizer, tmp_path / "paddlenlp")


def test_a_damaged_record_is_refused(folder, tmp_path):
    record = json.loads((folder / "tokenizer_rules.json").read_bytes())
    for change in (
        {"pipeline": record["pipeline"][:-9]},
        {"template": {"separators": 0, "types_differ": True}},
    ):
        (tmp_path / "tokenizer_rules.json").write_text(json.dumps(record | change))
        with pytest.raises(InputError, match="again"):
            ErnieTokenizer.from_pretrained(tmp_path)
