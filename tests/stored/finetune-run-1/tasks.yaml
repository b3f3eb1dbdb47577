a:
  task_type: classification
  train: a-train.jsonl
  dev: a-dev.jsonl
b:
  task_type: tagging
  train: b-train.jsonl
  dev: b-dev.jsonl
