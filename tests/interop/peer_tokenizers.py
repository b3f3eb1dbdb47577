"""Runs in a peer's environment: tokenises rows with each folder's tokenizer, and may save it again."""

import importlib
import json
import sys
from pathlib import Path

request = json.load(sys.stdin)
library = importlib.import_module(request["library"])
answers = []
for job in request["jobs"]:
    tokenizer = library.AutoTokenizer.from_pretrained(job["folder"])
    rows = [tokenizer(*row, return_token_type_ids=True) for row in request["rows"]]
    answer = {"rows": [[row["input_ids"], row["token_type_ids"]] for row in rows]}
    if job.get("save"):
        tokenizer.save_pretrained(job["save"])
    if job.get("words"):
        tokenizer = library.AutoTokenizer.from_pretrained(job["folder"], add_prefix_space=True)
        answer["words"] = tokenizer(job["words"], is_split_into_words=True)["input_ids"]
    answers.append(answer)
Path("answers.json").write_text(json.dumps(answers))
