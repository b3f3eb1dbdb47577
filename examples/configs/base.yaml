# `base` from scratch on 8 GPUs. WE HAVE NOT RUN THIS CONFIG.
#
# It follows MosaicML's recipe for the usual BERT base, which takes 287 million rows of C4:
# https://github.com/mosaicml/examples/blob/017518550cb64a7f2c4c0a604d1a69605ecf2f22/examples/bert/yamls/main/hf-bert-base-uncased.yaml
# That recipe has no dropout in attention, where this one has 0.1, and sets Adam's epsilon to 1e-6.
#
# Give --data_dir and --save_dir. With less memory, lower bsz: global_bsz keeps the size of an update.
model: base
recipe: plain
init: normal
max_seqlen: 128
pair_task: none
masking: token
mask_rate: 0.15

global_bsz: 4096
bsz: 128
max_steps: 70000
precision: bf16

lr: 5.0e-4
warmup_steps: 4200
schedule: linear
min_lr_ratio: 0.02
betas: [0.9, 0.98]
wd: 0.02  # the recipe's 1e-5, which its optimizer does not multiply by the peak rate
clip_norm: 0

eval_steps: 2000
num_workers: 3
