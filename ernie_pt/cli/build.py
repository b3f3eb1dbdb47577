"""Turn a Chinese or English corpus into shards for pretraining."""

from ernie_pt.prepare.build import BuildOptions, build_shards
from propeller_data.shards.manifest import Counts

Options = BuildOptions


def run(options: BuildOptions) -> None:
    manifest = build_shards(options)
    for split, entries in (("train", manifest.train), ("valid", manifest.valid)):
        if entries:
            counts = Counts.total(entry.counts for entry in entries)
            print(
                f"{options.out / split}-*.gz ({len(entries)}): {counts.documents:,} documents, "
                f"{counts.sentences:,} sentences, {counts.tokens:,} tokens"
            )
    notes = manifest.build
    print(f"{notes['unknown_rate']:.3%} unknown tokens, {notes['duplicates_dropped']:,} duplicates dropped")
    if options.lexicon:
        print(f"{notes['lexicon_entries']:,} lexicon entries read, {notes['lexicon_matched']:,} matched")
