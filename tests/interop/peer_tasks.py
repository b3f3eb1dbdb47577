"""Runs in a peer's environment: the outputs of each exported task in a JSON list, as one line of JSON."""

import json
import sys
from pathlib import Path


def with_transformers(folder, pipeline, inputs):
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder)
    model, report = getattr(transformers, config.architectures[0]).from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(report.values()), report
    if pipeline == "token-classification":
        run = transformers.pipeline(pipeline, model=folder, device="cpu", aggregation_strategy="first")
        return [run(text) for (text,) in inputs]
    if pipeline == "text-classification":
        run = transformers.pipeline(pipeline, model=folder, device="cpu", top_k=None, truncation=True)
        return run([dict(zip(("text", "text_pair"), texts, strict=False)) for texts in inputs])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    outputs = [
        model(**tokenizer(*texts, return_token_type_ids=True, return_tensors="pt")) for texts in inputs
    ]
    return [[value[0].tolist() for value in output.values()] for output in outputs]


def with_paddlenlp(folder, pipeline, inputs):
    import paddle
    from paddlenlp import transformers

    architecture = json.loads((Path(folder) / "config.json").read_text())["architectures"][0]
    model = getattr(transformers, architecture).from_pretrained(folder)
    model.eval()
    tokenizer, found = transformers.AutoTokenizer.from_pretrained(folder), []
    for texts in inputs:
        encoded = tokenizer(*texts, return_token_type_ids=True)
        output = model(
            **{name: paddle.to_tensor([encoded[name]]) for name in ("input_ids", "token_type_ids")}
        )
        found.append(
            [value[0].tolist() for value in ([output] if isinstance(output, paddle.Tensor) else output)]
        )
    return found


if __name__ == "__main__":
    run = with_transformers if sys.argv[1] == "hf" else with_paddlenlp
    print(json.dumps([run(*job) for job in json.load(sys.stdin)], default=float))
