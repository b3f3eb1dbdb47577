"""Published tokenizers give transformers' ids here, and again there once they are exported."""

import itertools
import json
import re
import shutil
from pydoc_data.topics import topics

import pytest
import sentencepiece

from ernie_pt import ErnieTokenizer
from ernie_pt.hub import locate
from ernie_pt.tokenizer.formats.export import save_for_paddlenlp, save_for_transformers
from tests.interop.support import run_in
from tests.support import GOLDEN, ROOT

pytestmark = pytest.mark.interop

ROBERTA, XLMR = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
MPNET = "sentence-transformers/all-mpnet-base-v2"
DEBERTA = "a folder like DeBERTa-v3's"
NAMES = [
    ROBERTA,
    XLMR,
    MPNET,
    "answerdotai/ModernBERT-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "distilbert/distilbert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilbert/distilbert-base-cased-distilled-squad",
    "dslim/bert-base-NER",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    DEBERTA,
]
MANUAL = [text[:600] for _, text in sorted(topics.items())[:40]]
AWKWARD = [
    "  Two  spaces,\ta tab,\r\n\r\n" + " " * 30 + "a long run, and some at the end.  ",
    "It's 1000000 or 0.00001; they'LL say \"no\" ``twice''…",
    "Paris is the <mask> of France, [MASK] or  <mask>.<s></s> [SEP] <pad> <unk> [UNK]",
    "cafe\u0301 café ﬁne ＡＢＣ１２３ ½ ™ İstanbul ΟΔΟΣ Straße",
    "\ufeffzero\u200bwidth\u00adsoft\xa0hard\u3000wide\u2028line\x85next\x00null\x1c\ufffd",
    "👨‍👩‍👧 🙂🙂 🇨🇳 \U00020000\U0002b820 ▁under Ġ Ċ ##s",
    "哈尔滨是黑龙江省的省会，人口约1000万。",
    "他用GPS导航， 到了《红楼梦》里的“大观园”！\n臺灣的全形字。",
    "Москва, ひらがな, 한국어, ภาษาไทย, العربية, हिन्दी",
    "x" * 120 + " |||EMAIL_ADDRESS||| <|endoftext|> [unused0]",
    " ",
]
WORDS = ["The", "lighthouse", "keeper", "didn't", "visit", "Zürich", "."]


def make_rows():
    golden = [line for line in (GOLDEN / "input.txt").read_text("utf-8").splitlines() if line.strip()]
    texts = [*MANUAL, *golden[:20], *AWKWARD]
    return [*([text] for text in texts), *map(list, itertools.pairwise(texts[:-1]))]


def make_debertas(folder):
    """Train a cased unigram spm.model with DeBERTa's special tokens, among which [MASK] is not."""
    folder.mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*MANUAL, *AWKWARD]),
        model_prefix=folder / "spm",
        vocab_size=900,
        hard_vocab_limit=False,
        minloglevel=2,
        pad_id=0,
        bos_id=1,
        eos_id=2,
        unk_id=3,
        pad_piece="[PAD]",
        bos_piece="[CLS]",
        eos_piece="[SEP]",
        unk_piece="[UNK]",
    )
    (folder / "config.json").write_text('{"model_type": "deberta-v2"}')
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    return folder


def encode(folder, rows):
    tokenizer = ErnieTokenizer.from_pretrained(folder)
    return [[part.tolist() for part in tokenizer.encode(*row)] for row in rows]


def ask(environment, library, jobs, rows, scratch):
    given = json.dumps({"library": library, "jobs": jobs, "rows": rows}, default=str)
    run_in(environment, ROOT / "tests" / "interop" / "peer_tokenizers.py", scratch=scratch, given=given)
    return json.loads((scratch / "answers.json").read_bytes())


@pytest.fixture(scope="module")
def trips(tmp_path_factory):
    """For each name: our rows, transformers' answers before and after an export, and its own copy."""
    scratch, rows = tmp_path_factory.mktemp("tokenizers"), make_rows()
    jobs, ours = [], []
    for number, name in enumerate(NAMES):
        folder = make_debertas(scratch / "deberta") if name == DEBERTA else locate(name, weights=False)
        out = scratch / f"out-{number}"
        ours.append(encode(folder, rows))
        notes = save_for_transformers(ErnieTokenizer.from_pretrained(folder), out)
        assert all(name == DEBERTA and "equally likely cuts" in note for note in notes)
        shutil.copy(folder / "config.json", out)
        words = WORDS if name == ROBERTA else None
        jobs += [{"folder": folder, "save": scratch / f"saved-{number}", "words": words}]
        jobs += [{"folder": out, "words": words}]
    answers = ask("torch", "transformers", jobs, rows, scratch)
    saved = [job["save"] for job in jobs[::2]]
    return dict(zip(NAMES, zip(ours, answers[::2], answers[1::2], saved, strict=True), strict=True))


@pytest.mark.parametrize("name", NAMES[:-1])
def test_ids_and_segments_are_the_same_in_and_out(trips, name):
    ours, published, exported, saved_by_transformers = trips[name]
    assert ours == published["rows"]
    assert ours == exported["rows"]
    assert ours == encode(saved_by_transformers, make_rows())


def test_debertas_ids_are_the_same_in_and_out(trips):
    ours, published, exported, saved_by_transformers = trips[DEBERTA]
    rows = make_rows()
    assert ours == encode(saved_by_transformers, rows)
    for row, *answers in zip(rows, ours, published["rows"], exported["rows"], strict=True):
        # SentencePiece breaks the ties in a run of one character its own way, and U+0085 is no space to it.
        if not re.search(r"(\S)\1\1|\x85", " ".join(row)):
            assert answers[0] == answers[1] == answers[2]


def test_words_that_are_given_one_by_one_take_a_space(trips):
    _, published, exported, _ = trips[ROBERTA]
    words = ErnieTokenizer.from_pretrained(ROBERTA).encode_words(WORDS)
    assert [0, *itertools.chain(*words), 2] == published["words"] == exported["words"]


@pytest.mark.parametrize("name", [ROBERTA, XLMR, MPNET])
def test_the_older_files_are_enough(trips, name, tmp_path):
    skip = shutil.ignore_patterns("tokenizer.json", "*.safetensors")
    folder = shutil.copytree(locate(name, weights=False), tmp_path / "older", ignore=skip)
    rows = make_rows()
    for row, ours, theirs in zip(rows, encode(folder, rows), trips[name][1]["rows"], strict=True):
        if name != MPNET or "<unk>" not in "".join(row):  # only its tokenizer.json makes that one special
            assert ours == theirs


def test_paddlenlp_reads_robertas_and_mpnets(tmp_path):
    rows = [["The keeper didn't  see 哈尔滨."], ["Is it lit?", "Yes, since 1987."]]
    for number, name in enumerate([ROBERTA, MPNET]):
        save_for_paddlenlp(ErnieTokenizer.from_pretrained(name), tmp_path / str(number))
    jobs = [{"folder": tmp_path / number, "save": tmp_path / f"saved-{number}"} for number in "01"]
    answers = ask("paddlenlp", "paddlenlp.transformers", jobs, rows, tmp_path)
    for name, job, answer in zip([ROBERTA, MPNET], jobs, answers, strict=True):
        assert answer["rows"] == encode(name, rows) == encode(job["save"], rows)
