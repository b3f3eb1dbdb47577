"""Writes a tokenizer for transformers, PaddleNLP or upstream, and says where their ids will differ."""

from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, processors

from ernie_pt.tokenizer.algorithms import ALGORITHMS
from ernie_pt.tokenizer.algorithms.base import added_tokens
from ernie_pt.tokenizer.formats.folder import write_model, write_vocab
from ernie_pt.tokenizer.spec import TokenizerSpec
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer
from propeller_data.atomic import write_text
from propeller_data.json_file import write_json
from propeller_data.tokens import BERT_TEMPLATE

_PROBES = (
    'The keeper climbed 112 steps, and wrote "all well" in the log.',
    "It doesn't cost $1,000.50 (or 20%) a year; see e.g. os.path.join.",
    "In 1987, 12, then 3000000, people came to New York.",
    "  Two  spaces, a\ttab and a [MASK] here.",
    "A naïve café owner in Zürich said “déjà vu” — twice…",
    "It costs 5€ at 20°C, ±3×2.",
    "哈尔滨是黑龙江省的省会，人口约1000万。",
    "他用GPS导航，到了《红楼梦》里的“大观园”！",
    "臺灣的全形字：ＡＢＣ１２３。",
    "İstanbul, Москва, ひらがな and 한국어.",
)


def save_for_transformers(tokenizer: ErnieTokenizer, folder: str | Path) -> list[str]:
    """Save the tokenizer, and return a sentence on each thing that transformers will do differently."""
    spec, folder = tokenizer.spec, Path(folder)
    form = ALGORITHMS[spec.rules](spec, tokenizer.vocab).for_transformers()
    _add_special_tokens(form.pipeline, tokenizer)
    rows = _row_processor(tokenizer)
    form.pipeline.post_processor = processors.Sequence([form.offsets, rows]) if form.offsets else rows
    tokenizer.save_pretrained(folder)
    write_text(folder / "tokenizer.json", form.pipeline.to_str())
    types = ["token_type_ids"] if spec.template.types_differ else []
    inputs = {"model_input_names": ["input_ids", *types, "attention_mask"]}
    write_json(folder / "tokenizer_config.json", form.config | _special_names(spec) | inputs)
    return _compare(tokenizer, form.pipeline, form.cause)


def save_for_paddlenlp(tokenizer: ErnieTokenizer, folder: str | Path) -> list[str]:
    """Save the tokenizer, and return a sentence on each thing that PaddleNLP will do differently."""
    spec, folder = tokenizer.spec, Path(folder)
    algorithm = ALGORITHMS[spec.rules](spec, tokenizer.vocab)
    form = algorithm.for_paddlenlp()
    tokenizer.save_pretrained(folder)
    if not algorithm.has_model_file:  # PaddleNLP refuses an added word that is also in vocab.txt
        write_vocab(spec.pieces[: form.base_size], folder)
    for name, text in form.files.items():
        write_text(folder / name, text)
    write_json(folder / "tokenizer_config.json", form.config | _special_names(spec))
    if added := spec.pieces[form.base_size :]:
        write_json(folder / "added_tokens.json", {word: tokenizer.vocab[word] for word in added})
    notes = [] if form.imitation is None else _compare(tokenizer, form.imitation, form.cause)
    notes += form.notes
    if whole := sum(spec.added.values()):
        notes.append(f"PaddleNLP also finds {whole:,} of the added words inside longer words.")
    return notes


def save_for_upstream(tokenizer: ErnieTokenizer, folder: str | Path) -> list[str]:
    """Save the tokenizer, and return a sentence on each thing that upstream's will do differently."""
    spec, algorithm = tokenizer.spec, ALGORITHMS[tokenizer.rules]
    tokenizer.save_pretrained(folder)
    if algorithm.upstream_model_file:
        write_model(spec, Path(folder, algorithm.upstream_model_file))
        return ["Load the tokenizer with upstream's ErnieTinyTokenizer, not with its ErnieTokenizer."]
    if algorithm.upstream_obstacle:
        return [f"{algorithm.upstream_obstacle} Tokenise with ernie-pt's."]
    theirs = ErnieTokenizer.from_spec(
        TokenizerSpec(pieces=spec.pieces, rules="ernie", specials=spec.specials)
    )
    words = [piece for piece in tokenizer.vocab if not piece.startswith(spec.wordpiece_prefix)]
    both = zip(tokenizer.cut(words), theirs.cut(words), strict=True)
    changed = sum(one[0] != other[0] for one, other in both)
    if algorithm.follows_upstream and not changed:
        return []
    return [
        "Upstream's tokenizer lowers case, keeps accents and cuts at every character "
        f"but ASCII letters and digits. {changed:,} of the vocabulary's {len(words):,} words get other ids."
    ]


def _special_names(spec: TokenizerSpec) -> dict[str, Any]:
    names: dict[str, Any] = {f"{role}_token": token for role, token in spec.specials.items()}
    extra = [token for token in spec.extra_specials if token in spec.pieces]
    return names | {"additional_special_tokens": extra} if extra else names


def _compare(tokenizer: ErnieTokenizer, pipeline: Tokenizer, cause: str) -> list[str]:
    """Tokenise the sample sentences both ways, and return a sentence on any that differ."""
    probes = [probe.replace("[MASK]", tokenizer.mask_token) for probe in _PROBES]
    ours = [ids for ids, _ in tokenizer.cut(probes)]
    theirs = [pipeline.encode(probe, add_special_tokens=False).ids for probe in probes]
    different = [probe for probe, a, b in zip(probes, ours, theirs, strict=True) if a != b]
    if not different:
        return []
    return [
        f"{cause}: {len(different)} of {len(probes)} test sentences get other ids, such as {different[0]!r}."
    ]


def _add_special_tokens(pipeline: Tokenizer, tokenizer: ErnieTokenizer) -> None:
    """Make the pipeline keep special tokens and added words whole."""
    spec = tokenizer.spec
    specials = {*spec.specials.values(), *spec.extra_specials} & tokenizer.vocab.keys()
    tokens = [
        *(AddedToken(token, special=True, normalized=False) for token in specials),
        *added_tokens(spec, pipeline),
    ]
    known = {token.content for token in pipeline.get_added_tokens_decoder().values()}
    new = [token for token in tokens if token.content not in known]
    pipeline.add_tokens(sorted(new, key=lambda token: tokenizer.vocab[token.content]))


def _row_processor(tokenizer: ErnieTokenizer) -> processors.PostProcessor:
    """Make the step that puts CLS and SEP around a text or a pair."""
    template = tokenizer.spec.template
    cls, sep = (tokenizer.cls_token, tokenizer.cls_id), (tokenizer.sep_token, tokenizer.sep_id)
    if template == BERT_TEMPLATE:
        return processors.BertProcessing(sep, cls)
    second = int(template.types_differ)
    return processors.TemplateProcessing(
        single=[cls[0], "$A", sep[0]],
        pair=[cls[0], "$A", *[sep[0]] * template.separators, f"$B:{second}", f"{sep[0]}:{second}"],
        special_tokens=[cls, sep],
    )
