import itertools
import textwrap

import pytest
from hypothesis import given, strategies

from ernie_pt.prepare.segment.sentences import MAX_SENTENCE_CHARACTERS, sentence_starts, unwrap
from tests.support.samples import made_up_documents


def split(text):
    return [text[start:end] for start, end in itertools.pairwise([*sentence_starts(text), None])]


@pytest.mark.parametrize(
    "marked",
    [
        "It rained. |Did it? |Yes! |It did.",
        "Dr. Smith met Mrs. J. K. Lee, e.g. Ann, at No. 10 on Jan. 5. |They paid $3.50 for it.",
        "He joined the U.S. Navy. |He left the U.S. |The rest is known.",
        'She said "Stop." |He did not. |"Why?" she asked. |(Nobody knew.) |The end.',
        "Wait... what now? |Apples, pears, etc. are fruit.",
        "1. Open it. |2. Call os.path.join(). |path is a string.",
        "Names are joined with . as a separator.",
        "all in lower case. |so is this.",
        'He said " it is over . " |Then he left ( c . 200 ) . |" Good , " she said . |" Go . "',
        "A heading\n|and a paragraph",
        "今天下雨。|明天呢？|不知道！|圆周率是3.14。",
        "他说：“我来了。”|大家都笑了。|“真的吗？”她问。",
        "《你好吗？再见》是一本书。|他说：「走吧！」|我们走了……然后回来。",
        "以「保護環境。」為宗旨。|半角也行!|对吗?|对.|好",
        "他 说 ： “ 来 了 。 ” |我们 走 。",
    ],
)
def test_sentences(marked):
    assert split(marked.replace("|", "")) == marked.split("|")


@given(strategies.text("aB1 .!?\"”「」。《\n好…'", min_size=1, max_size=40))
def test_starts_rise_within_any_text(text):
    starts = sentence_starts(text)
    assert starts[0] == 0 and starts == sorted(set(starts)) and starts[-1] < len(text)


@pytest.mark.parametrize("unit", ["word ", "字", ". ", "."])
def test_no_sentence_is_endless(unit):
    assert max(map(len, split(unit * 20_000))) <= MAX_SENTENCE_CHARACTERS


def test_hard_wrapped_lines_are_joined():
    english, _, chinese = made_up_documents(3)
    assert unwrap(textwrap.fill(english, 60, break_on_hyphens=False)) == english
    edited = textwrap.fill(english, 60, break_on_hyphens=False).replace("\n", f" {'long' * 9}\n", 1)
    assert "\n" not in unwrap(edited)
    chinese = chinese.replace("GPS", "地图")
    assert unwrap(textwrap.fill(chinese, 20)) == chinese


@pytest.mark.parametrize(
    "text",
    [
        "A heading\nThe first paragraph is a short one.\nThe second paragraph is short too.",
        "there is no punctuation in these lines\nso each of them is a whole sentence\nand so is this one",
        "Buy these things before you come home today:\n- a loaf of bread and some butter, if any\n- milk.",
    ],
)
def test_other_lines_stay_apart(text):
    assert unwrap(text) == text
