"""Special tokens and the row template come from a model's own files, or else the model is refused."""

import json
import logging

import pytest
import sentencepiece
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from ernie_pt import ErnieTokenizer, InputError
from ernie_pt.tokenizer.formats.export import save_for_transformers
from tests.support import GOLDEN, STORED

MODEL = STORED / "vocab-v1-sentencepiece" / "spiece.model"
PIECES = ["<s>", "<pad>", "</s>", "<unk>", "a", "b", "##b", "Ġ", "Ġb", "<mask>"]
VOCAB = {piece: index for index, piece in enumerate(PIECES)}
ROBERTA = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))


def write(folder, **files):
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / ".".join(name.rsplit("_", 1))).write_text(text, encoding="utf-8")
    return folder


def pipeline(rows=ROBERTA, model=None):
    made = Tokenizer(model or models.WordPiece(VOCAB, unk_token="<unk>"))
    made.normalizer, made.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    made.post_processor = rows
    return made


def template(single, pair):
    return processors.TemplateProcessing(single=single, pair=pair, special_tokens=[("<s>", 0), ("</s>", 2)])


def row(folder, *texts):
    return [part.tolist() for part in ErnieTokenizer.from_pretrained(folder).encode(*texts)]


@pytest.mark.parametrize(
    "rows",
    [
        ROBERTA,
        processors.BertProcessing(("</s>", 2), ("<s>", 0)),
        template("<s> $A </s>", "<s> $A </s> $B </s>"),
        template("<s> $A </s>", "<s> $A </s> </s> $B:1 </s>:1"),
    ],
)
@pytest.mark.parametrize("splitter", [pre_tokenizers.BertPreTokenizer(), pre_tokenizers.WhitespaceSplit()])
def test_rows_are_those_of_the_file_and_stay_so_in_an_export(tmp_path, rows, splitter):
    peer = pipeline(rows)
    peer.pre_tokenizer = splitter
    expected = peer.encode("abb a,b", "B")
    peer.enable_truncation(4)
    write(tmp_path, tokenizer_json=peer.to_str(), config_json={"model_type": "bert"})
    assert row(tmp_path, "abb a,b", "B") == [expected.ids, expected.type_ids]
    assert save_for_transformers(ErnieTokenizer.from_pretrained(tmp_path), tmp_path / "out") == []
    assert row(tmp_path / "out", "abb a,b", "B") == [expected.ids, expected.type_ids]
    exported = Tokenizer.from_file(str(tmp_path / "out" / "tokenizer.json")).encode("abb a,b", "B")
    assert (exported.ids, exported.type_ids) == (expected.ids, expected.type_ids)


def test_robertas_older_files_and_its_prefix_space(tmp_path):
    write(
        tmp_path,
        vocab_json=VOCAB,
        merges_txt="#version: 0.2\r\nĠ b\r\n",
        config_json={"model_type": "roberta"},
    )
    assert row(tmp_path, "b b <mask>", "a") == [[0, 5, 8, 9, 2, 2, 4, 2], [0] * 8]
    write(tmp_path, tokenizer_config_json={"add_prefix_space": True})
    assert row(tmp_path, "b b")[0] == [0, 8, 8, 2]


def test_mpnets_wordpiece_has_robertas_rows(tmp_path):
    write(tmp_path, vocab_txt="\n".join([*PIECES, "[UNK]"]), config_json={"model_type": "mpnet"})
    assert row(tmp_path, "ab <mask>", "c") == [[0, 4, 6, 9, 2, 2, 10, 2], [0] * 8]


def test_xlm_rs_model_is_shifted_and_its_specials_are_plain_text_in_a_corpus(tmp_path):
    (tmp_path / "sentencepiece.bpe.model").write_bytes(MODEL.read_bytes())
    write(tmp_path, config_json={"model_type": "xlm-roberta"})
    peer, text = sentencepiece.SentencePieceProcessor(str(MODEL)), "the keeper 鼹 read <s> </s>"
    tokenizer = ErnieTokenizer.from_pretrained(tmp_path)
    assert tokenizer.cut_plain([text])[0][0] == [index + 1 if index else 3 for index in peer.encode(text)]
    assert tokenizer.token_space.special_ids == (1, 0, 2, peer.vocab_size() + 1, 3)
    assert len(tokenizer) == peer.vocab_size() + 2


def test_a_stated_special_token_is_never_replaced_by_berts(tmp_path):
    (tmp_path / "sentencepiece.bpe.model").write_bytes(MODEL.read_bytes())
    write(tmp_path, special_tokens_map_json={"cls_token": "<s>", "sep_token": {"content": "</s>"}})
    assert row(tmp_path, "")[0] == [1, 2]
    write(tmp_path, tokenizer_config_json={"pad_token": "<pad>"})
    with pytest.raises(InputError, match="has no <pad>"):
        ErnieTokenizer.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("made", "config", "message"),
    [
        (pipeline(template("$A </s>", "$A </s> $B </s>")), {}, "cannot reproduce its rows"),
        (pipeline(template("<s> $A </s>", "<s> $A </s> <s> $B </s>")), {}, "`<s> A </s> <s> B </s>`"),
        (pipeline(None), {}, "adds no special tokens"),
        (pipeline(), {"mask_token": "[M]"}, r"has no \[M\]"),
        (pipeline(model=models.BPE(VOCAB, [], dropout=0.1)), {}, "has dropout"),
        (pipeline(model=models.Unigram([(piece, -1.0) for piece in PIECES])), {}, "not a whole tokenizer"),
        (pipeline(), {"tokenizer_class": "RoFormerTokenizer"}, "cannot reproduce its tokenizer"),
        (
            pipeline(),
            {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own"]}},
            "rules are in code",
        ),
        (None, {"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapaneseTokenizer"),
        (None, {"tokenizer_class": "PhobertTokenizer"}, "PhobertTokenizer"),
        (None, {"init_class": "ErnieTinyTokenizer"}, "ErnieTinyTokenizer"),
    ],
)
def test_what_we_cannot_reproduce_is_refused(tmp_path, made, config, message):
    write(tmp_path, tokenizer_config_json=config, config_json={"model_type": "modernbert"})
    write(tmp_path, **{"tokenizer_json": made.to_str()} if made else {"vocab_txt": "\n".join(PIECES)})
    with pytest.raises(InputError, match=message):
        ErnieTokenizer.from_pretrained(tmp_path)


def test_an_added_token_that_normalises_to_nothing_is_matched_as_it_is_written(tmp_path):
    made = pipeline(model=models.BPE(VOCAB, []))
    made.add_tokens(["\u200b"])
    spec = ErnieTokenizer.from_pretrained(write(tmp_path, tokenizer_json=made.to_str())).spec
    token = json.loads(spec.pipeline)["added_tokens"][-1]
    assert (token["id"], token["normalized"]) == (10, False)  # or else the next line would fill the memory
    assert row(tmp_path, "a\u200b b")[0] == [0, 4, 10, 5, 2]


def test_much_unknown_text_gets_one_warning(caplog):
    tokenizer = ErnieTokenizer.from_pretrained(GOLDEN / "model")
    with caplog.at_level(logging.WARNING):
        tokenizer.encode("the keeper climbed the tower with a 🙂 [UNK] [UNK]")
        assert not caplog.messages
        for _ in range(2):
            tokenizer.encode("смотритель маяка")
    (message,) = caplog.messages
    assert message.startswith("94% of the text is unknown")


def test_stored_samples_of_version_2_still_open():
    for name, expected in json.loads((STORED / "vocab-v2.json").read_bytes()).items():
        assert ErnieTokenizer.from_pretrained(STORED / name).fingerprint == expected["fingerprint"]
        assert row(STORED / name, *expected["texts"]) == expected["row"]
