"""What a tokenizer class of transformers or PaddleNLP takes for granted, so that its files leave it out."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ernie_pt.errors import InputError
from ernie_pt.tokenizer.spec import ROBERTA_TOKENS, SPECIAL_TOKENS
from propeller_data.tokens import BERT_TEMPLATE, ROBERTA_TEMPLATE, RowTemplate


@dataclass(frozen=True)
class TokenizerClass:
    """The files that a class reads, and its special tokens and row template where they name none."""

    files: Literal["vocabulary", "merges", "fairseq", "pipeline"]
    """vocab.txt or a SentencePiece model; vocab.json and merges.txt; a SentencePiece model whose ids are
    shifted; or only tokenizer.json."""
    specials: dict[str, str] = field(default_factory=dict)
    template: RowTemplate | None = BERT_TEMPLATE


BERT = TokenizerClass("vocabulary")
GENERAL = TokenizerClass("pipeline", template=None)
_ROBERTA = TokenizerClass("merges", ROBERTA_TOKENS, ROBERTA_TEMPLATE)
_LIKE_BERT = (
    *("bert", "distilbert", "electra", "mobilebert", "convbert", "squeezebert", "tinybert", "nezha"),
    *("ernie", "erniegram", "ppminilm", "robertachinese", "megatronbert", "layoutlm"),
    *("albert", "albertenglish", "albertchinese", "debertav2"),
)
CLASSES = {
    **dict.fromkeys(_LIKE_BERT, BERT),
    **dict.fromkeys(("roberta", "robertabpe"), _ROBERTA),
    "xlmroberta": TokenizerClass("fairseq", ROBERTA_TOKENS, ROBERTA_TEMPLATE),
    "mpnet": TokenizerClass("vocabulary", ROBERTA_TOKENS | {"unk": "[UNK]"}, ROBERTA_TEMPLATE),
}
"""By the class's name without "Tokenizer", which is also the `model_type` that has it by default."""
_SPLIT_WORDS_IN_PYTHON = ("roformer", "bertjapanese", "cpm", "ernietiny")
"""These have a word segmenter that no tokenizer.json describes."""


def class_of(folder: Path, config: dict[str, Any], model_config: dict[str, Any]) -> TokenizerClass:
    """Find the class of a folder's tokenizer, and refuse one whose rules the files do not give."""
    stated = config.get("tokenizer_class") or config.get("init_class") or model_config.get("tokenizer_class")
    name = stated or model_config.get("model_type") or ""
    key = re.sub(r"tokenizer|fast|[-_]", "", name.lower())
    has_pipeline = (folder / "tokenizer.json").exists()
    if key in CLASSES and not config.get("split_by_punct"):
        is_chinese_roberta = CLASSES[key].files == "merges" and (folder / "vocab.txt").exists()
        return BERT if is_chinese_roberta and not (folder / "merges.txt").exists() else CLASSES[key]
    if key not in _SPLIT_WORDS_IN_PYTHON and not config.get("auto_map"):
        if has_pipeline:
            return GENERAL
        if not stated or key in ("pretrained", "sbackend"):
            return _ROBERTA if (folder / "merges.txt").exists() else BERT
    raise InputError(
        f"{folder}: ernie-pt cannot reproduce its tokenizer, {name!s:.60}, whose rules are in code and not "
        "in its files. If it has BERT's rules, set tokenizer_class to BertTokenizer in tokenizer_config.json."
    )


def stated_specials(config: dict[str, Any]) -> dict[str, str]:
    """Read the special tokens that a tokenizer's settings name, by role."""
    tokens = {role: config.get(f"{role}_token") for role in SPECIAL_TOKENS}
    return {
        role: token if isinstance(token, str) else token["content"] for role, token in tokens.items() if token
    }
