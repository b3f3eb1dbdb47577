import json
import re
from itertools import islice

from ernie_pt import EvaluateOptions, PredictOptions, evaluate, predict
from ernie_pt.cli import demo


def test_the_demo_ends_with_a_model_that_labels_its_own_sentences(tmp_path, monkeypatch, capsys):
    prose = demo.standard_library_prose
    monkeypatch.setattr(demo, "standard_library_prose", lambda: islice(prose(), 40))
    demo.run(demo.Options(out=tmp_path, max_steps=10))
    output = capsys.readouterr().out
    served = re.search(r"ernie-pt predict (\S+) lines.txt\n$", output)[1]
    tuned = json.loads((tmp_path / "compressed/run.json").read_text())["options"]["model"]
    accuracy = evaluate(EvaluateOptions(model=tuned, file=str(tmp_path / "task/dev.tsv")))["eval_order_acc"]
    assert "Return the number [MASK] items" in output
    scores = rf"{accuracy:.1f}% after pretraining; [\d.]+% from random weights; [\d.]+% by guessing\n"
    assert re.search(scores, output) and re.search(rf"teacher +{accuracy:.2f} ", output)

    corpus, dev = (tmp_path / "docstrings.jsonl").read_text(), tmp_path / "task" / "dev.tsv"
    rows = [line.split("\t") for line in dev.read_text().splitlines()[1:]]
    assert all(
        text in corpus for text, label in rows if label == "in order" and '"' not in text and "\\" not in text
    )
    assert sum(text in corpus for text, label in rows if label == "shuffled") < len(rows) / 10
    assert len(predict(PredictOptions(model=served, file=dev))) == len(rows)

    demo.run(demo.Options(out=tmp_path, max_steps=11))
    assert json.loads((tmp_path / "compressed/run.json").read_text())["options"]["model"] != tuned
