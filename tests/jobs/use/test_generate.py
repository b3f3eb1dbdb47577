import json

import pytest

from ernie_pt import GenerateOptions, InputError, generate
from tests.support.tiny_models import PIECES, TOKENIZER, run_here, save_model


def run(model, **options):
    return generate(GenerateOptions(model=model, **{"stop_at_sep": False, **options}))


@pytest.mark.parametrize("temperature", [0, 1])
def test_cached_and_uncached_agree_past_the_position_limit(tmp_path, temperature):
    save_model(tmp_path, causal=True)
    options = {"prompts": ["red cat", "dog " * 40], "temperature": temperature, "max_new_tokens": 40}
    cached = run(tmp_path, **options)
    assert cached == run(tmp_path, cache=False, **options)
    assert all(len(each.ids) == 40 and not each.ended for each in cached)
    assert {token for each in cached for token in each.ids} <= set(range(5, len(PIECES)))  # no special one


def test_the_seed_decides_the_draws_and_top_1_is_greedy(tmp_path):
    save_model(tmp_path, causal=True)
    options = {"prompts": ["red", "red"], "max_new_tokens": 10}
    first, second = run(tmp_path, **options)
    assert first != second and [first, second] == run(tmp_path, **options) != run(tmp_path, seed=1, **options)
    assert run(tmp_path, top_k=1, **options) == run(tmp_path, temperature=0, **options)


def test_a_causal_run_learns_to_continue_its_text(tmp_path, capsys, caplog):
    TOKENIZER.save_pretrained(tmp_path / "vocab")
    sentences = ["red cats sits here.", "blue dog runs there.", "green bird sings now."]
    (tmp_path / "text.txt").write_text("\n\n".join(sentences))
    model = str(tmp_path / "model")
    training = "--objective causal --model tiny --max_seqlen 10 --max_steps 40 --bsz 6 --lr 2e-3 --dropout 0"
    data = ["--text", str(tmp_path / "text.txt"), "--vocab", str(tmp_path / "vocab"), "--num_workers", "0"]
    run_here("pretrain", *data, "--save_dir", model, *training.split())

    run_here("generate", model, "Red cat", "blue ", "green", "--temperature", "0", "--json")
    results = json.loads(capsys.readouterr().out)
    assert [each["text"] for each in results] == ["Red cats sits here.", *sentences[1:]]
    assert all(each["ended"] for each in results)

    run_here("generate", model, "dog " * 20)  # the run's length counts, not the table's 512
    assert "only the last 7 of a prompt's 20 tokens" in caplog.text


def test_a_masked_model_is_refused(tmp_path):
    save_model(tmp_path)
    with pytest.raises(InputError, match="--objective causal"):
        run(tmp_path)
