"""Train a WordPiece or SentencePiece vocabulary on a corpus."""

from ernie_pt.prepare.vocab import VocabOptions, train_vocab

Options = VocabOptions


def run(options: VocabOptions) -> None:
    report = train_vocab(options)
    print(
        f"{options.out}: {report.size:,} entries, {report.unknown_rate:.3%} unknown tokens, "
        f"{report.tokens_per_character:.3f} tokens per character"
    )
