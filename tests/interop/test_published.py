"""Published weights suggest the same words here as in transformers' own pipeline."""

import numpy as np
import pytest

from ernie_pt import ErnieTokenizer
from ernie_pt.hub import locate
from ernie_pt.jobs.export.job import ExportOptions, export
from tests.interop.support import ALBERT, SMALL_BERT, ask_peer
from tests.support.model_folders import encode_pairs, outputs

pytestmark = pytest.mark.interop

ENGLISH = [
    "The keeper climbed the [MASK] to light the lamp.",
    "Water boils at one hundred [MASK].",
    "She paid for the tickets with a credit [MASK].",
    "[MASK] is the largest planet that circles the Sun.",
    "He couldn't open the door because he had lost his [MASK].",
    "The café on the corner serves excellent [MASK].",
    "In 1969, two astronauts walked on the [MASK].",
    "A triangle has three [MASK] and three angles.",
    "Please [MASK] the window; it's freezing in here!",
    "The function returns a [MASK] of strings.",
    "My grandmother grows tomatoes in her [MASK].",
    "The train to Zürich was [MASK] by twenty minutes.",
    "Doctors recommend eight hours of [MASK] a night.",
    'The sign said "no [MASK]" in large red letters.',
    "Bees make [MASK] from the nectar of flowers.",
    "The jury found the defendant not [MASK].",
    "It costs $4.50 per [MASK] (including tax).",
    "After the storm, a [MASK] appeared in the sky.",
    "The well-known pianist played a [MASK] by Chopin.",
    "Children should look both ways before they [MASK] the street.",
]
CHINESE = [
    "看守人每天晚上点亮灯[MASK]。",
    "今天天气很[MASK]，我们去公园吧。",
    "长江是中国最[MASK]的河流。",
    "他在图书馆里看[MASK]。",
    "妈妈做的饭非常好[MASK]。",
    "一年有十二个[MASK]。",
    "请把门[MASK]上，外面太冷了！",
    "这台电[MASK]的内存是16gb。",
    "学生们正在教室里上[MASK]。",
    "春天来了，[MASK]都开了。",
    "医生建议他多喝[MASK]。",
    "火车将在9点30分到[MASK]。",
    "你叫什么名[MASK]？",
    "小猫喜欢吃[MASK]。",
    "太阳从[MASK]方升起。",
    "她每天骑自行[MASK]上班。",
    "《红楼梦》是一部有名的小[MASK]。",
    "下雨了，别忘了带[MASK]。",
    "這家餐廳的價[MASK]很便宜。",
    "我们要保护自然环[MASK]。",
]
MODELS = {
    "google-bert/bert-base-uncased": ENGLISH,
    "google-bert/bert-base-chinese": CHINESE,
    ALBERT: ENGLISH,
    SMALL_BERT: ENGLISH,
}


@pytest.fixture(scope="module")
def guesses(tmp_path_factory):
    """The peer reads the published folder, except for the small model, which goes through an export."""
    root = tmp_path_factory.mktemp("published")
    export(ExportOptions(model=SMALL_BERT, format="hf", out=root / "exported"))
    folders = {name: locate(name) for name in MODELS} | {SMALL_BERT: root / "exported"}
    results = {name: root / f"{index}.npz" for index, name in enumerate(MODELS)}
    jobs = [["fill", {"folder": folders[n], "texts": MODELS[n], "result": results[n]}] for n in MODELS]
    ask_peer("hf", jobs, root)
    return results


@pytest.mark.parametrize("name", MODELS)
def test_top_five_words_are_the_pipelines(guesses, name):
    ids, types = encode_pairs(name, [[text] for text in MODELS[name]])
    logits = outputs(name, ids, types)["word_logits"][ids == ErnieTokenizer.from_pretrained(name).mask_id]
    best = np.argsort(-logits)[:, :5]
    scores = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    scores = np.take_along_axis(scores / scores.sum(axis=1, keepdims=True), best, axis=1)
    theirs = np.load(guesses[name])
    assert best.shape == (20, 5)
    assert best.tolist() == theirs["ids"].tolist()
    print(np.abs(scores - theirs["scores"]).max())
    np.testing.assert_allclose(scores, theirs["scores"], atol=1e-4)
