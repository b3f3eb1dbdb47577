"""Model folders as they are published, with an odd added token or with Google's name for the config."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from ernie_pt.errors import InputError
from ernie_pt.model.formats import read_model
from ernie_pt.model.formats.convert import for_peer
from ernie_pt.model.formats.new_config import read_new_config
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from tests.support import run_python
from tests.support.model_folders import save_random

CASES = Path(__file__).with_name("cases")
UNDER_A_CAP = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from tokenizers import Tokenizer
from ernie_pt.tokenizer.formats.export import save_for_transformers
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
for folder in sys.argv[1:]:
    tokenizer = ErnieTokenizer.from_pretrained(folder)
    word = tokenizer.spec.pieces[7]
    text = f"Lamp lamp{word}. 灯"
    save_for_transformers(tokenizer, folder + "-out")
    theirs = Tokenizer.from_file(folder + "-out/tokenizer.json")
    ids = [tokenizer.encode_with_offsets([text])[0][0], theirs.encode(text, add_special_tokens=False).ids]
    print(json.dumps([word, theirs.token_to_id(word), *ids]))
"""


def test_an_added_token_that_normalises_to_nothing_keeps_its_id_and_matches_nothing(tmp_path):
    words = ["\ue001", "\u200b", "\u0301", "\ufffd\u00ad"]
    for number, word in enumerate(words):
        folder = shutil.copytree(CASES / "invisible-token", tmp_path / str(number))
        if number:
            (folder / "added_tokens.json").write_text(json.dumps({word: 7}))
    printed = run_python("-c", UNDER_A_CAP, *sorted(tmp_path.iterdir())).stdout.splitlines()
    assert list(map(json.loads, printed)) == [[word, 7, [5, 5, 6, 1], [5, 5, 6, 1]] for word in words]


def test_bert_config_json_is_read(tmp_path):
    folder = shutil.copytree(CASES / "tf-config", tmp_path / "wwm")
    (folder / "bert_model.ckpt.index").touch()
    with pytest.raises(InputError, match="only TensorFlow's weights"):
        read_model(folder)
    shape = json.loads((folder / "bert_config.json").read_text()) | {"max_position_embeddings": 512}
    made = read_model(save_random(tmp_path / "made", folder / "vocab.txt", family="bert", **shape))
    tensors = {name: np.ascontiguousarray(array) for name, array in for_peer(made, "hf").tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    model = read_model(folder)
    assert (model.config.hidden_size, model.config.num_hidden_layers, model.config.vocab_size) == (8, 1, 6)
    np.testing.assert_array_equal(model.weights["word_emb.weight"], made.weights["word_emb.weight"])
    assert ErnieTokenizer.from_pretrained(folder).encode("灯")[0].tolist() == [2, 5, 3]


def test_googles_config_gives_the_shape_of_a_new_model(tmp_path):
    settings = json.loads((CASES / "tf-config" / "bert_config.json").read_text())
    settings |= {"directionality": "bidi", "pooler_fc_size": 8, "pooler_type": "first_token_transform"}
    (tmp_path / "bert_config.json").write_text(json.dumps(settings))
    assert read_new_config(tmp_path / "bert_config.json", 6).intermediate_size == 32
