# `large` from scratch on 8 GPUs. WE HAVE NOT RUN THIS CONFIG.
#
# It follows Megatron-LM's script for BERT large on one node of 8 GPUs:
# https://github.com/NVIDIA/Megatron-LM/blob/090e141cc47ddf3317464bf9af7561b932c131c1/examples/pretrain_bert_distributed.sh
# The shape, the batch and the optimizer's settings are that script's. Its rate reaches the floor at step
# 990,000, and this one's at about 900,000. The layers, the masking and the pair task are our defaults.
#
# Give --data_dir and --save_dir.
model: large
recipe: plain
init: normal
max_seqlen: 512

global_bsz: 32
bsz: 4
max_steps: 1000000
precision: fp16

lr: 1.0e-4
warmup_steps: 9900
schedule: linear
min_lr_ratio: 0.1
wd: 0.01
clip_norm: 1.0

log_steps: 100
eval_steps: 1000
save_steps: 10000
