"""Continues texts with a causal model."""

import logging
from dataclasses import dataclass

import numpy as np
from tqdm import trange

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.options import GenerateOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.model.nn.decoding import Context, draw
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Generated:
    prompt: str
    text: str
    """The prompt as it was given, and what the model added."""
    ids: list[int]
    """The new tokens."""
    ended: bool
    """True if the model ended the text, and False if `max_new_tokens` did."""


@with_threads
def generate(options: GenerateOptions) -> list[Generated]:
    """Continue each prompt with a causal model."""
    model = TrainedModel.open(options.model, options.weights)
    if not (model.stored.config.causal and model.stored.has("MLM head")):
        raise InputError(
            f"{model.name} does not predict next words. ernie-pt pretrain --objective causal makes a model "
            "that does; for a masked model, see ernie-pt fill-mask."
        )
    # In training, whatever fills a row is followed by [SEP], so the view stays one token short of that.
    specials = model.tokenizer.token_space.template.single_specials
    room = max(model.row_length(options.max_seqlen) - specials - 1, 1)
    return [
        _continue(model, prompt, room, np.random.default_rng([options.seed, number]), options)
        for number, prompt in enumerate(options.prompts)
    ]


def _continue(
    model: TrainedModel, prompt: str, room: int, random: np.random.Generator, options: GenerateOptions
) -> Generated:
    tokenizer = model.tokenizer
    given = tokenizer.encode_with_offsets([prompt])[0][0]
    if len(given) > room:
        logger.warning("The model sees only the last %d of a prompt's %d tokens.", room, len(given))
    never = [tokenizer.pad_id, tokenizer.cls_id, tokenizer.mask_id, tokenizer.unk_id]
    never += [] if options.stop_at_sep else [tokenizer.sep_id]
    context = Context(model.network, tokenizer.cls_id, given, room, options.cache)
    added: list[int] = []
    for _ in trange(options.max_new_tokens, unit=" tokens", disable=None, leave=False, delay=1):
        logits = context.next_logits()[: len(tokenizer)]  # a table may have more rows than there are tokens
        if not np.isfinite(logits).all():
            raise InputError(f"The output of {model.name} is not finite, so its weights are damaged.")
        logits[never] = -np.inf
        token = draw(logits, options.temperature, options.top_k, random)
        if token == tokenizer.sep_id:
            break
        added.append(token)
        context.append(token)
    rest = _text_after(tokenizer, given, added)
    text = prompt + (rest.lstrip() if prompt[-1:].isspace() else rest)
    return Generated(prompt, text, added, len(added) < options.max_new_tokens)


def _text_after(tokenizer: ErnieTokenizer, given: list[int], added: list[int]) -> str:
    """Decode the added tokens along with the prompt, which shows whether a space belongs between them."""
    rest = tokenizer.decode([*given, *added])
    for piece in tokenizer.decode(given).split():
        rest = rest.lstrip().removeprefix(piece)
    return rest
