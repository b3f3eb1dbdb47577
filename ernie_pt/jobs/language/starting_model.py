"""The tokenizer and the model that a job on shards starts from, checked against its options and data."""

import logging
import math
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.jobs.language.corpora import Corpora, check_vocabulary
from ernie_pt.jobs.language.options import PretrainOptions, UsualTask
from ernie_pt.jobs.language.recipes import Recipe
from ernie_pt.model.config import PRESETS, ErnieConfig
from ernie_pt.model.formats import StoredModel, read_new_config
from ernie_pt.model.init import matching
from ernie_pt.model.init.weights import add_word_meanings, local_weights, why_not_local
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.model.tensors import Weights
from ernie_pt.runs.state import RunState
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.examples.windows import Windows
from propeller_data.options import ExampleOptions, in_effect
from propeller_data.shards.passage import Passage

logger = logging.getLogger(__name__)

DEFAULT_PRESET = "mini"
_VOCABULARY_FILES = ("vocab.txt", "vocab.json", "tokenizer.json", "*.model")
Options = TypeVar("Options", bound=PretrainOptions)


def choose_tokenizer(named: str | None, corpora: Corpora) -> ErnieTokenizer:
    source = named or next((str(each.vocab_folder) for each in corpora.train if each.vocab_folder), None)
    if source is None:
        raise InputError(f"{corpora.train[0].name} does not say which vocabulary made it. Give --vocab.")
    tokenizer = ErnieTokenizer.from_pretrained(source)
    for corpus in (*corpora.train, *corpora.held_out):
        check_vocabulary(corpus, tokenizer, source)
    return tokenizer


def load_model(
    stored: StoredModel, tokenizer: ErnieTokenizer, options: PretrainOptions
) -> ErnieModelForPretraining:
    config = adapted(stored.config, tokenizer, options)
    if options.vocab and stored.folder and own_vocabulary(stored):
        require_same_vocabulary(tokenizer, options.vocab, stored.folder)
    return ErnieModelForPretraining.from_stored(replace(stored, config=config), options.seed)


def own_vocabulary(stored: StoredModel) -> str | None:
    """Name the model's folder, if it holds a vocabulary."""
    folder = stored.folder
    return str(folder) if folder and any(any(folder.glob(name)) for name in _VOCABULARY_FILES) else None


def require_same_vocabulary(tokenizer: ErnieTokenizer, source: str, model_folder: Path) -> None:
    if ErnieTokenizer.from_pretrained(model_folder).fingerprint != tokenizer.fingerprint:
        raise InputError(f"--vocab {source} is not the vocabulary of {model_folder}. Leave --vocab out.")


def with_pair_task(
    options: Options, loaded: StoredModel | None, tokenizer: ErnieTokenizer, saved: RunState | None
) -> Options:
    """Turn the default pair task off for a model that has no use for it. A saved run keeps its own."""
    if not isinstance(options.pair_task, UsualTask):
        return options
    task: Any = str(options.pair_task)
    if saved:
        task = saved.identity.get("option.pair_task", task)
    elif not options.is_causal:
        config = loaded.config if loaded else _new_shape(tokenizer, options)
        if not config.takes_pairs or (loaded and not loaded.has("pair head")):
            lack = "one segment type at most" if config.type_vocab_size < 2 else "no pair head"
            logger.info("The model has %s, so it trains with --pair_task none.", lack)
            task = "none"
    return replace(options, pair_task=task)


def new_config(tokenizer: ErnieTokenizer, options: PretrainOptions) -> ErnieConfig:
    return adapted(_new_shape(tokenizer, options), tokenizer, options)


def _new_shape(tokenizer: ErnieTokenizer, options: PretrainOptions) -> ErnieConfig:
    name = options.model or DEFAULT_PRESET
    if name in PRESETS:
        positions = max(512, options.max_seqlen)
        config = ErnieConfig.preset(name, vocab_size=len(tokenizer), max_position_embeddings=positions)
    elif Path(name).is_file():
        config = read_new_config(Path(name), len(tokenizer))
    else:
        raise InputError(
            f"--model {name} is neither a preset ({', '.join(PRESETS)}) nor a config file. "
            "To start from a trained model, use --from_pretrained."
        )
    return config


def new_model(
    config: ErnieConfig, token_counts: NDArray[np.int64], options: PretrainOptions
) -> ErnieModelForPretraining:
    if options.init == "normal":
        return ErnieModelForPretraining(config, seed=options.seed)
    if reason := why_not_local(config):
        logger.info("The model starts as --init normal does, plus word frequencies, because %s.", reason)
    return ErnieModelForPretraining(config, weights=local_weights(config, token_counts, options.seed), seed=0)


def model_of_recipe(
    config: ErnieConfig, corpora: Corpora, tokenizer: ErnieTokenizer, options: PretrainOptions, recipe: Recipe
) -> ErnieModelForPretraining:
    """Make a new model with all that the recipe adds to --init local."""
    if not recipe.meaning_tokens or options.init == "normal" or why_not_local(config):
        return new_model(config, corpora.token_counts, options)
    weights = local_weights(config, corpora.token_counts, options.seed, free_summary=True)
    sample = np.concatenate([each.token_ids for each in sample_text(corpora, recipe, options.seed)])
    sample = sample[~np.isin(sample, tokenizer.token_space.special_ids)]
    if matches(config, options, recipe):
        matching.share_vectors(weights, word_classes(tokenizer))
        add_word_meanings(weights, sample, options.seed)
        add_matching(weights, config, tokenizer, options.seed)
    else:
        add_word_meanings(weights, sample, options.seed)
    return ErnieModelForPretraining(config, weights=weights, seed=0)


def add_matching(weights: Weights, config: ErnieConfig, tokenizer: ErnieTokenizer, seed: int) -> None:
    """Write the word shapes and the matching head into weights that have their word vectors."""
    spec = tokenizer.spec
    matching.add_word_shapes(weights, spec.pieces, word_classes(tokenizer), spec.wordpiece_prefix)
    matching.add_matching_head(weights, config, seed, tokenizer.cls_id)


def matches(config: ErnieConfig, options: PretrainOptions, recipe: Recipe) -> bool:
    """Tell whether the run has the matching head and its side losses, of which neither helps alone."""
    return recipe.matching and options.init == "local" and not matching.why_not_matching(config)


def word_classes(tokenizer: ErnieTokenizer) -> NDArray[np.int64]:
    """Group the vocabulary's ids into the words that matching counts as the same."""
    return matching.word_classes(tokenizer.spec.pieces, tokenizer.token_space.special_ids)


def sample_text(corpora: Corpora, recipe: Recipe, seed: int) -> Iterator[Passage]:
    """Sample windows from all over the training text, giving each corpus a share by its size."""
    share = min(recipe.meaning_tokens / sum(corpus.tokens for corpus in corpora.train), 1.0)
    for corpus in corpora.train:
        windows = Windows(corpus, (seed,))
        for number in range(math.ceil(share * windows.per_pass)):
            yield windows.read(number, lost=set())


def weights_fingerprint(weights: Weights) -> str:
    checksum = 0
    for name in sorted(weights):
        checksum = zlib.crc32(np.ascontiguousarray(weights[name]).data, checksum)
    return f"{checksum:08x}"


def check_fit(config: ErnieConfig, tokenizer: ErnieTokenizer, options: ExampleOptions) -> None:
    """Refuse a vocabulary, a row length or a pair task that the model has no room for."""
    if len(tokenizer) > config.vocab_size:
        raise InputError(
            f"The vocabulary has {len(tokenizer)} entries, but the model's vocab_size is {config.vocab_size}."
        )
    if options.max_seqlen > config.max_position_embeddings:
        raise InputError(
            f"--max_seqlen is {options.max_seqlen}, but the model has {config.max_position_embeddings} "
            "positions. Lower it, or lengthen the model with ernie-pt extend."
        )
    if in_effect(options).pair_task != "none" and not config.takes_pairs:
        raise InputError(
            "A pair task needs a pooler, a pair head and two segment types. Use --pair_task none."
        )


def adapted(config: ErnieConfig, tokenizer: ErnieTokenizer, options: PretrainOptions) -> ErnieConfig:
    """Give a config the run's objective, pair head, padding and dropout."""
    if config.causal and not options.is_causal:
        name = options.from_pretrained or options.model
        raise InputError(f"{name} is a causal model. Add --objective causal.")
    if in_effect(options).pair_task != "none" and config.type_vocab_size > 1:  # also in a family without one
        config = replace(config, has_pair_head=True)
    check_fit(config, tokenizer, options)
    config = replace(config, causal=options.is_causal, pad_token_id=tokenizer.pad_id)
    return config if options.dropout is None else config.with_dropout(options.dropout)
