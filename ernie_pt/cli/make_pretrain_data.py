"""Turn one file of split sentences and words into one shard, as upstream's script does."""

from ernie_pt.prepare.upstream_shard import UpstreamShardOptions, make_pretrain_data

Options = UpstreamShardOptions


def run(options: UpstreamShardOptions) -> None:
    counts = make_pretrain_data(options)
    print(f"{options.tgt}: {counts.documents:,} documents, {counts.tokens:,} tokens")
