"""Shows a document as the model will get it."""

import logging

from ernie_pt.prepare.annotate import annotate, encode_annotated
from ernie_pt.prepare.documents import RawDocument
from ernie_pt.text.printing import visible
from ernie_pt.tokenizer.bulk import BulkEncoder
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

log = logging.getLogger(__name__)

_CHARACTERS, _TOKENS = 2000, 48


def log_example(document: RawDocument, tokenizer: ErnieTokenizer) -> None:
    """Log a document's first tokens, with a double bar between its sentences."""
    start = RawDocument(document.text[:_CHARACTERS], document.split)
    for encoded in encode_annotated(annotate([start], "spaces"), [None], BulkEncoder(tokenizer)):
        tokens = tokenizer.readable_tokens(encoded.token_ids[:_TOKENS].tolist())
        for end in encoded.sentence_lengths.cumsum()[:-1].tolist():
            if end < len(tokens):
                tokens[end] = f"|| {tokens[end]}"
        more = " ..." if len(encoded.token_ids) > _TOKENS else ""
        log.info(f"A document as the model gets it: {visible(' '.join(tokens))}{more}")
