"""The types that a GPU's AMP pass gives the encoder."""

from dataclasses import replace

import pytest

from ernie_pt import ErnieConfig
from tests.cuda.stand_ins import as_gpu
from tests.cuda.static_program import trace

pytestmark = [pytest.mark.stand_in, pytest.mark.filterwarnings("ignore:Tensor do not have")]
BASE = ErnieConfig(
    vocab_size=1000,
    hidden_size=768,
    num_hidden_layers=12,
    num_attention_heads=12,
    max_position_embeddings=512,
)
HALF = ["bfloat16", "float16"]


def activation_casts(passes):
    return sum(call.reads_an_activation for call in passes.named("cast"))


@pytest.mark.parametrize("dtype", HALF)
def test_only_the_first_layer_casts_activations(gpu, dtype):
    passes = trace(BASE, dtype)
    assert passes.stream == ["float32", *[dtype] * 12] and passes.final == "float32"
    # The first layer's input, to its matmul and to its residual, and the final states; and each one back.
    assert activation_casts(passes) == activation_casts(trace(replace(BASE, num_hidden_layers=1), dtype)) == 6


@pytest.mark.parametrize("dtype", HALF)
def test_matmuls_and_attention_read_half_precision_and_attention_copies_nothing(gpu, dtype):
    passes = trace(BASE, dtype)
    products = passes.named("matmul", "fused_gemm_epilogue", "flash_attn_varlen_qkvpacked")
    assert len(products) == 12 * 5
    assert {kind for call in products for kind, _ in call.inputs} == {dtype}
    assert not passes.named("unbind", "stack", "split", "slice", "gather", "transpose", "pad", "assign")


@pytest.mark.parametrize(
    "dtype, name, expected",
    [
        ("bfloat16", "layer_norm", ["bfloat16", "float32", "float32"]),
        ("float16", "fused_bias_dropout_residual_layer_norm", ["float16"] * 3 + ["float32"] * 2),
    ],
)
def test_a_norm_gets_its_scale_and_shift_in_fp32(gpu, dtype, name, expected):
    norms = trace(BASE, dtype).named(name)[-24:]
    assert [[kind for kind, _ in call.inputs] for call in norms] == [expected] * 24


@pytest.mark.parametrize("dtype", HALF)
@pytest.mark.parametrize("embedding_size", [None, 128])
def test_a_pre_norm_stream_stays_in_fp32(gpu, dtype, embedding_size):
    config = replace(BASE, num_hidden_layers=2, pre_norm=True, embedding_size=embedding_size)
    assert trace(config, dtype).stream == ["float32"] * 3


def test_an_older_card_attends_in_fp16_with_one_mask_for_all_layers():
    with as_gpu((7, 5)):
        passes = trace(BASE, "float16")
    kernels = passes.named("memory_efficient_attention")
    assert [[kind for kind, _ in call.inputs] for call in kernels] == [["float16"] * 4] * 12
    assert len(passes.named("expand")) == 1


@pytest.mark.parametrize("dtype", HALF)
def test_modernbert_rotates_and_attends_in_half_precision_with_shared_tables_and_masks(gpu, dtype):
    config = ErnieConfig.preset("modern-mini", vocab_size=1000, attention_window=16)
    passes = trace(config, dtype)
    for name, count, inputs in (
        ("fused_rotary_position_embedding", 6, 3),
        ("flash_attn_varlen_qkvpacked", 2, 1),
        ("memory_efficient_attention", 4, 4),
    ):
        assert [[kind for kind, _ in call.inputs] for call in passes.named(name)] == [
            [dtype] * inputs
        ] * count
    assert passes.stream == ["float32"] * 7
    assert (len(passes.named("sin")), len(passes.named("expand"))) == (2, 1)
