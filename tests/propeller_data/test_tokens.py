import dataclasses
import re

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from propeller_data.batch import NO_PAIR
from propeller_data.options import ExampleOptions
from propeller_data.streams.held_out import held_out_batches
from propeller_data.tokens import RowTemplate, TokenSpace
from tests.support.corpora import CLS, SEP

BERT = TokenSpace(50_265, pad_id=1, cls_id=0, sep_id=2, mask_id=50_264, unk_id=3)
ROBERTA = TokenSpace(50_265, 1, 0, 2, 50_264, 3, RowTemplate(separators=2, types_differ=False))
HELLO_WORLD, CHINESE = [31414, 232], [47643, 47240, 6382]


def test_a_template_gives_the_rows_of_roberta_base():
    assert ROBERTA.join(HELLO_WORLD) == ([0, 31414, 232, 2], [0] * 4)
    assert ROBERTA.join(HELLO_WORLD, CHINESE) == ([0, 31414, 232, 2, 2, 47643, 47240, 6382, 2], [0] * 9)


@pytest.mark.parametrize(
    ("space", "processor"), [(BERT, processors.BertProcessing), (ROBERTA, processors.RobertaProcessing)]
)
def test_rows_counts_and_starts_agree_with_the_tokenizers_library(space, processor):
    oracle = Tokenizer(models.WordLevel({str(each): each for each in HELLO_WORLD + CHINESE}))
    oracle.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    oracle.post_processor = processor(("</s>", 2), ("<s>", 0))
    first, second = (" ".join(map(str, ids)) for ids in (HELLO_WORLD, CHINESE))
    single, pair = oracle.encode(first), oracle.encode(first, second)

    assert space.join(HELLO_WORLD) == space.join(HELLO_WORLD, []) == (single.ids, single.type_ids)
    assert space.join(HELLO_WORLD, CHINESE) == (pair.ids, pair.type_ids)
    assert space.template.single_specials == oracle.num_special_tokens_to_add(is_pair=False)
    assert space.template.pair_specials == oracle.num_special_tokens_to_add(is_pair=True)
    assert space.template.first_start == pair.ids.index(HELLO_WORLD[0])
    assert space.template.second_start(len(HELLO_WORLD)) == pair.ids.index(CHINESE[0])


@pytest.mark.parametrize("task", ["sop", "nsp", "none"])
def test_pretraining_rows_follow_a_template_with_two_separators(prose, task):
    space = dataclasses.replace(prose.space, template=ROBERTA.template)
    options = ExampleOptions(max_seqlen=24, pair_task=task)
    (batch,) = held_out_batches(prose.corpus, options, space, batch_rows=500, max_examples=500)
    ids = batch.token_ids.copy()
    ids[batch.target_positions] = batch.target_ids

    assert batch.lengths.max() == 24 and not batch.type_ids.any()
    for row, label in zip(np.split(ids, np.cumsum(batch.lengths)[:-1]), batch.pair_labels, strict=True):
        form = "".join({CLS: "<", SEP: ">"}.get(token, "w") for token in row.tolist())
        assert re.fullmatch("<w+>" if label == NO_PAIR else "<w+>>w+>", form)
    assert (batch.pair_labels != NO_PAIR).any() == (task != "none")
