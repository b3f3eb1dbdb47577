"""Turns shards into numpy batches. Imports neither Paddle nor `ernie_pt`."""

from propeller_data.old_paths import OldPaths

OLD_PATHS = OldPaths(
    __name__,
    {
        "corpus": "shards.shard_set",
        "corpus:Corpus": "shards.shard_set:ShardSet",
        "corpus:Source": "shards.shard_set:ShardPaths",
        "damage_options": "options",
        "examples:Example": "examples.assemble:PretrainExample",
        "examples:ExampleSource": "examples.assemble:ExampleSource",
        "examples:Examples": "examples.assemble:Examples",
        "examples:to_batches": "examples.assemble:to_batches",
        "held_out": "streams.held_out",
        "manifest": "shards.manifest",
        "masking": "examples.masking",
        "pairs": "examples.pairs",
        "passage": "shards.passage",
        "prefetch": "streams.prefetch",
        "records": "shards.records",
        "scan": "shards.scan",
        "schema": "shards.schema",
        "seek_points": "shards.seek_points",
        "shard": "shards.shard",
        "stream": "streams.pretraining",
        "suitability": "examples.suitability",
        "windows": "examples.windows",
        "wire": "shards.wire",
        "worker": "workers",
        "writer": "shards.writer",
    },
)
