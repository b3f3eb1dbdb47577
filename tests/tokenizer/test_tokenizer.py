import json
import pickle
import shutil

import pytest
import sentencepiece
from hypothesis import given, strategies
from tokenizers import BertWordPieceTokenizer, Tokenizer

from ernie_pt import ErnieTokenizer, InputError
from ernie_pt.tokenizer.algorithms import ALGORITHMS
from ernie_pt.tokenizer.algorithms.wordpiece import WordPiece
from ernie_pt.tokenizer.formats.export import save_for_paddlenlp, save_for_transformers, save_for_upstream
from ernie_pt.tokenizer.spec import TokenizerSpec
from tests.support import GOLDEN, STORED
from tests.support.samples import AWKWARD_TEXT, made_up_documents

CASES = json.loads((GOLDEN / "tokenizer_cases.json").read_bytes())
SPECIALS = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]"]
TEXT = "The keeper didn't visit 哈尔滨, [MASK] a café."


@pytest.fixture(scope="module", params=["ernie", "wordpiece", "unigram", "bpe"])
def tokenizer(request, vocabs):
    return ErnieTokenizer.from_pretrained(
        GOLDEN / "model" if request.param == "ernie" else vocabs / request.param
    )


def ids(tokenizer, text):
    return tokenizer.encode(text)[0].tolist()


def test_golden_cases():
    lines = (GOLDEN / "vocab.txt").read_text(encoding="utf-8").splitlines()
    constructed = ErnieTokenizer({line.split("\t")[0]: index for index, line in enumerate(lines)})
    for tokenizer in (constructed, ErnieTokenizer.from_pretrained(GOLDEN / "model")):
        for case in CASES:
            token_ids, types = tokenizer.encode(case["text"], case.get("pair"), case.get("truncate_to"))
            assert token_ids.tolist() == case["ids"] and token_ids.dtype == types.dtype == "int64"
            if "pair" in case:
                assert types.tolist() == case["sent_ids"]
            else:
                assert tokenizer.tokenize(case["text"].encode()) == case["tokens"]


def test_upstreams_constructor_options():
    vocab = {token: index for index, token in enumerate([*SPECIALS, "_Ab", "c", "<e>"])}
    tokenizer = ErnieTokenizer(
        vocab, wordpiece_prefix="", sentencepiece_prefix="_", lower=False, special_token_list=["<e>"]
    )
    assert tokenizer.tokenize("Abc<e>abc") == ["_Ab", "c", "<e>", "[UNK]"]


@given(AWKWARD_TEXT)
def test_a_bare_vocabulary_follows_bert(text):
    tokenizer = ErnieTokenizer.from_pretrained(STORED / "vocab-v1-wordpiece" / "vocab.txt")
    expected = BertWordPieceTokenizer(tokenizer.vocab).encode(f"{text}[MASK]{text}", add_special_tokens=False)
    assert tokenizer.encode_with_offsets([f"{text}[MASK]{text}"]) == [(expected.ids, expected.offsets)]


@given(strategies.integers(0, 12), strategies.integers(0, 12), strategies.integers(0, 20))
def test_truncation_fills_the_limit_and_no_more(first, second, limit):
    tokenizer = ErnieTokenizer.from_pretrained(GOLDEN / "vocab.txt")
    assert sum(map(len, tokenizer.truncate([1] * first, [2] * second, limit))) == min(limit, first + second)


def test_masks_stay_whole_and_offsets_point_at_the_text(tokenizer):
    text = "İ  keeper[MASK] 灯塔 é"
    ((token_ids, offsets),) = tokenizer.encode_with_offsets([text])
    assert text[slice(*offsets[token_ids.index(tokenizer.mask_id)])] == "[MASK]"
    assert "".join(text[start:end] for start, end in offsets).endswith("keeper[MASK]灯塔é")


def test_decode_is_readable(tokenizer):
    text = "the keeper didn't read (twice), [MASK].灯塔。"
    assert tokenizer.decode(ids(tokenizer, text)[1:-1]) == text


def test_saving_and_pickling_keep_everything(tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path)
    for copy in (ErnieTokenizer.from_pretrained(tmp_path), pickle.loads(pickle.dumps(tokenizer))):
        assert (copy.spec, copy.fingerprint, ids(copy, TEXT)) == (
            tokenizer.spec,
            tokenizer.fingerprint,
            ids(tokenizer, TEXT),
        )


def test_added_words_are_one_token_and_old_ids_stay(tokenizer, tmp_path):
    grown, old_pieces = tokenizer.with_words(["Zymurgy", "天台灯", "zymurgy", "。"])
    assert old_pieces == [ids(tokenizer, "zymurgy")[1:-1], ids(tokenizer, "天台灯")[1:-1]]
    assert tokenizer.vocab.items() < grown.vocab.items() and grown.fingerprint != tokenizer.fingerprint
    assert ids(grown, TEXT) == ids(tokenizer, TEXT)
    for number, save in enumerate(
        (ErnieTokenizer.save_pretrained, save_for_transformers, save_for_paddlenlp)
    ):
        save(grown, tmp_path / str(number))
        found = ids(ErnieTokenizer.from_pretrained(tmp_path / str(number)), "a ZYMURGY, 看天台灯塔")
        assert [token for token in found if token >= len(tokenizer)] == [len(tokenizer), len(tokenizer) + 1]


def test_the_file_for_transformers_gives_our_ids(tokenizer, tmp_path):
    assert all("equally likely" in note for note in save_for_transformers(tokenizer, tmp_path))
    peer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    for text in [*made_up_documents(6), *(case["text"] for case in CASES)]:
        text = text.replace("000", "0")  # a unigram model finds 0+00 and 00+0 equally likely
        token_ids, types = tokenizer.encode(text, TEXT)
        expected = peer.encode(text, TEXT)
        assert (token_ids.tolist(), types.tolist()) == (expected.ids, expected.type_ids)


@pytest.mark.parametrize("source", ["ernie", "wordpiece", "unigram"])
def test_tokenizer_json_alone_is_enough(source, vocabs, tmp_path):
    tokenizer = ErnieTokenizer.from_pretrained(GOLDEN / "model" if source == "ernie" else vocabs / source)
    save_for_transformers(tokenizer, tmp_path / "all")
    shutil.copy(tmp_path / "all" / "tokenizer.json", tmp_path)
    loaded = ErnieTokenizer.from_pretrained(tmp_path)
    assert (loaded.rules, loaded.fingerprint, ids(loaded, TEXT)) == (
        tokenizer.rules,
        tokenizer.fingerprint,
        ids(tokenizer, TEXT),
    )


def test_paddlenlp_is_told_apart_from_upstreams_rules(tmp_path):
    (note,) = save_for_paddlenlp(ErnieTokenizer.from_pretrained(GOLDEN / "model"), tmp_path)
    assert "non-ASCII" in note and "of 10 test sentences" in note


def test_saving_for_upstream_says_what_its_tokenizer_does_differently(vocabs, tmp_path):
    entries = {piece: index for index, piece in enumerate([*SPECIALS, "cat", "Cat", "##s"])}
    assert save_for_upstream(ErnieTokenizer(entries), tmp_path) == []
    (note,) = save_for_upstream(ErnieTokenizer(entries, lower=False), tmp_path)
    assert "1 of the vocabulary's 7 words get other ids" in note
    assert ErnieTokenizer.from_pretrained(tmp_path).tokenize("Cats") == ["Cat", "##s"]
    (note,) = save_for_upstream(ErnieTokenizer.from_pretrained(vocabs / "unigram"), tmp_path)
    assert "cannot use this SentencePiece vocabulary" in note


def test_a_new_algorithm_needs_only_its_line_in_the_table(monkeypatch, tmp_path):
    class Characters(WordPiece):
        def make_encode(self):
            return lambda texts: [
                ([self.vocab[c] for c in text], [(at, at + 1) for at in range(len(text))]) for text in texts
            ]

        def decode(self, tokens):
            return "".join(tokens)

    monkeypatch.setitem(ALGORITHMS, "characters", Characters)
    spec = TokenizerSpec(pieces=(*SPECIALS, "a", "b", "ab"), rules="characters")
    ErnieTokenizer.from_spec(spec).save_pretrained(tmp_path)
    loaded = ErnieTokenizer.from_pretrained(tmp_path)
    assert ids(loaded, "ab[MASK]a") == [1, 5, 6, 3, 5, 2]
    assert loaded.decode([5, 6, 5]) == "aba"


def test_a_sentencepiece_model_keeps_its_ids_and_gains_the_specials(tmp_path):
    texts = made_up_documents(30)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_prefix=tmp_path / "spiece", vocab_size=150, minloglevel=2
    )
    peer = sentencepiece.SentencePieceProcessor(str(tmp_path / "spiece.model"))
    tokenizer = ErnieTokenizer.from_pretrained((tmp_path / "spiece.model").rename(tmp_path / "any name"))
    assert [found for found, _ in tokenizer.encode_with_offsets(texts)] == peer.encode(texts)
    assert sorted(tokenizer.token_space.special_ids) == [0, 150, 151, 152, 153]

    (tmp_path / "any name").rename(tmp_path / "spiece.model")
    (tmp_path / "config.json").write_text('{"model_type": "albert"}')
    ((found, offsets),) = ErnieTokenizer.from_pretrained(tmp_path).encode_with_offsets(["``CAFÉ'' read"])
    assert found == peer.encode('"cafe" read') and offsets[-1][1] == 13


def test_case_is_read_from_the_folder_or_else_from_the_entries(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join([*SPECIALS, "The", "the", "é", "e"]), encoding="utf-8")
    assert ErnieTokenizer.from_pretrained(tmp_path / "vocab.txt").tokenize("The é") == ["The", "é"]
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": true, "strip_accents": false}')
    assert ErnieTokenizer.from_pretrained(tmp_path).tokenize("The É") == ["the", "é"]


def test_a_models_blank_and_odd_entries_keep_their_ids(tmp_path):
    (tmp_path / "vocab.txt").write_text(
        "\n".join([*SPECIALS, "\u2028", " ", "a", "b", "a", ""]), encoding="utf-8"
    )
    (tmp_path / "config.json").write_text("{}")
    ErnieTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path / "saved")
    assert ids(ErnieTokenizer.from_pretrained(tmp_path / "saved"), "a b") == [1, 9, 8, 2]


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r"), ("utf-8", " \n\t\n")])
def test_a_vocabulary_as_people_save_it(tmp_path, encoding, end):
    lines = (GOLDEN / "vocab.txt").read_text(encoding="utf-8").splitlines()
    (tmp_path / "words.txt").write_bytes(end.join(lines).encode(encoding))
    clean = ErnieTokenizer.from_pretrained(GOLDEN / "vocab.txt")
    assert ErnieTokenizer.from_pretrained(tmp_path / "words.txt").spec == clean.spec


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.txt", "[PAD]\n[UNK]\n", r"has no \[CLS\], \[SEP\], \[MASK\]"),
        ("spiece.model", "cut short", "not a whole SentencePiece model"),
        ("tokenizer.json", '{"model"', "not valid JSON"),
        ("tokenizer.json", "{}", "a setting is missing"),
        ("tokenizer_rules.json", '{"format_version": 3}', "format version 3"),
        ("notes.txt", "", "has no vocab.txt"),
    ],
)
def test_broken_folders_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        ErnieTokenizer.from_pretrained(tmp_path)


def test_stored_samples_still_open():
    for name, expected in json.loads((STORED / "vocab-v1.json").read_bytes()).items():
        tokenizer = ErnieTokenizer.from_pretrained(STORED / name)
        assert {"fingerprint": tokenizer.fingerprint, "ids": ids(tokenizer, f"{TEXT} Zymurgy")} == expected
