"""--drop_near_duplicates and --drop_repeated_lines."""

import logging
import random
import textwrap

import numpy as np
import pytest

from ernie_pt import InputError
from ernie_pt.prepare.clean import near_duplicates
from ernie_pt.prepare.clean.near_duplicates import NearDuplicateFilter, signatures
from ernie_pt.prepare.clean.repeated_lines import RepeatedLineFilter
from ernie_pt.prepare.documents import RawDocument
from tests.support import run_cli
from tests.support.samples import build, ids_in, write_jsonl

ENGLISH = [a + b + c for a in "bdklmnprst" for b in "aeiou" for c in "dkmnrst"]
CHINESE = list("我们渔民他的朋友学生看守人昨天经常已参观了离开喜欢介绍哈尔滨灯塔冰雪大世界北京图书馆")
MENU, FOOTER = "Home | News | 联系我们", "All rights reserved."
EDITS = {
    "space": lambda text: f"{text[:20]} {text[20:]}",
    "case": lambda text: text.upper().replace("。", "!"),
    "ticket": lambda text: f"Ticket #{len(text)}: {text}",
    "typo": lambda text: f"{text[:30]}x{text[31:]}",
}


def articles(count, words=60):
    """English and Chinese in turn."""
    draw = random.Random(0)
    kinds = [(" ", ENGLISH, "."), ("", CHINESE, "。")] * (count // 2)
    return [gap.join(draw.choices(pool, k=words)) + stop for gap, pool, stop in kinds]


def near_kept(texts):
    return [each.text for each in NearDuplicateFilter()(map(RawDocument, texts))]


def lines_kept(documents):
    documents = [RawDocument(each) if isinstance(each, str) else each for each in documents]
    return list(RepeatedLineFilter(documents)(documents))


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("batch", [7, 2000])
def test_the_first_of_near_copies_stays(monkeypatch, edit, batch):
    monkeypatch.setattr(near_duplicates, "_BATCH_DOCUMENTS", batch)
    texts = articles(200)
    assert near_kept(texts + [EDITS[edit](text) for text in texts[::-3]]) == texts


def test_signatures_estimate_the_share_of_common_triples():
    first, other = (text.rstrip(".").split() for text in articles(4, words=300)[::2])
    errors = []
    for shared in range(0, 301, 20):
        pair = [first, first[:shared] + other[shared:]]
        a, b = (set(zip(words, words[1:], words[2:], strict=False)) for words in pair)
        one, two = signatures([" ".join(words) for words in pair])
        errors.append((one == two).mean() - len(a & b) / len(a | b))
    assert np.abs(errors).max() < 0.13 and abs(np.mean(errors)) < 0.05


def test_short_or_half_shared_texts_are_not_copies():
    a, b, c, _ = articles(4)
    texts = ["!!", "??", "yes", "no", "no yes", "yes no", "好", "不好", f"{a} {b}", f"{a} {c}"]
    assert near_kept([*texts, "YES!", "不 好。"]) == texts
    assert near_kept(["…"]) == ["…"]


def test_no_near_copy_is_on_both_sides_for_any_number_of_workers(tmp_path, vocab, caplog, monkeypatch):
    monkeypatch.setattr("ernie_pt.prepare.build._BATCH_CHARACTERS", 4000)  # enough batches to start workers
    caplog.set_level(logging.INFO)
    texts = articles(80)
    pages = [f"{MENU}\n{text}\n{FOOTER}" for text in texts + [EDITS["ticket"](text) for text in texts]]
    flags = {"drop_near_duplicates": True, "drop_repeated_lines": True, "valid_ratio": 0.3}
    source = write_jsonl(tmp_path / "pages.jsonl", pages)
    manifest = build(source, vocab, tmp_path / "one", **flags)
    assert (manifest.build["near_duplicates_dropped"], manifest.build["repeated_lines_dropped"]) == (80, 320)
    assert repr(MENU) in caplog.text and "80 documents as near copies, such as 'Ticket #" in caplog.text
    build(write_jsonl(tmp_path / "clean.jsonl", texts), vocab, tmp_path / "clean", valid_ratio=0.3)
    both = ["--drop_near_duplicates", "--drop_repeated_lines", "--valid_ratio", 0.3]
    run_cli("build", "-", "--vocab", vocab, "--out", tmp_path / "piped", *both, input=source.read_text())
    build(source, vocab, tmp_path / "two", **flags, num_workers=2)
    for split in ("train", "valid"):
        expected = ids_in(tmp_path / "clean", split)
        assert expected and expected == ids_in(tmp_path / "one", split) == ids_in(tmp_path / "piped", split)
        one, two = ((tmp_path / name / f"{split}-00000.gz").read_bytes() for name in ("one", "two"))
        assert one == two


def test_a_line_must_be_in_ten_distinct_documents():
    texts = articles(10)
    pages = [f"{text}\n{FOOTER.upper() if n % 2 else FOOTER} " for n, text in enumerate(texts)]
    assert [each.text for each in lines_kept(pages)] == texts
    few = [*pages[:8], *pages[:8], texts[9] + f"\n{FOOTER}" * 20]
    assert [each.text for each in lines_kept(few)] == few


def test_one_copy_of_a_much_copied_article_keeps_its_text():
    copies = [f"{articles(2)[0]}\nRef {number}" for number in range(12)]
    assert [each.text for each in lines_kept(copies)] == [copies[0], *(f"Ref {n}" for n in range(1, 12))]


def test_the_end_of_a_wrapped_sentence_is_no_footer():
    texts = [textwrap.fill(text[:-1], 59) + "\nof it." for text in articles(24)[::2]]
    assert [each.text.strip() for each in lines_kept(f"{text}\n\n{FOOTER}" for text in texts)] == texts


def test_spans_move_with_their_text_and_pairs_stay_whole():
    texts, at = articles(10), len(MENU) + 1
    pages = [RawDocument(f"{MENU}\n{text}", spans=((0, 4), (at + 4, at + 11))) for text in texts]
    pair = RawDocument(f"{MENU}\n{FOOTER}", split=False, pair_label=1)
    assert lines_kept([*pages, pair]) == [*(RawDocument(text, spans=((4, 11),)) for text in texts), pair]


@pytest.mark.parametrize("flag", [None, "--drop_near_duplicates", "--drop_repeated_lines"])
def test_a_flag_is_suggested_only_where_it_would_drop_much(tmp_path, vocab, caplog, flag):
    caplog.set_level(logging.INFO)
    texts = articles(40)
    texts = {
        None: texts,
        "--drop_near_duplicates": texts + [text.swapcase() + "!" for text in texts[:10]],
        "--drop_repeated_lines": [f"{text}\n{FOOTER}" for text in texts],
    }[flag]
    manifest = build(write_jsonl(tmp_path / "in.jsonl", texts), vocab, tmp_path / "out")
    assert [word for word in caplog.text.split() if word.startswith("--drop")] == [flag] * bool(flag)
    assert manifest.train[0].documents == len(texts)


def test_keeping_and_dropping_copies_disagree(tmp_path, corpus, vocab):
    with pytest.raises(InputError, match="give only one"):
        build(corpus, vocab, tmp_path, keep_duplicates=True, drop_near_duplicates=True)
