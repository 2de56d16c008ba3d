"""Fine-tune MiniLM with a new head that tells questions from commands, and run the result in ONNX Runtime.

It needs the packages huggingface_hub, tokenizers and onnxruntime, and downloads 90 MB.
"""

import argparse
import itertools
import os
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import ndgraph
from ndgraph import ops, training

MODEL = "Xenova/all-MiniLM-L6-v2"
KINDS = ["question", "command"]
OPENINGS = [
    ["where is", "who took", "did you see", "how old is"],
    ["bring me", "throw away", "please clean", "go and find"],
]
THINGS = ["the red book", "my umbrella", "that ladder", "your old bicycle"]
UNSEEN = ["why is the kettle cold", "hand over the keys"]


def classifier(device: str) -> ndgraph.Graph:
    builder = ndgraph.Builder(ndgraph.load(hf_hub_download(MODEL, "onnx/model.onnx")))
    mask = ops.expand_dims(ops.cast(builder["attention_mask"], dtype=np.float32), axis=2)
    sentences = ops.reduce_sum(builder["last_hidden_state"] * mask, axes=1) / ops.reduce_sum(mask, axes=1)
    logits = sentences @ builder.variable("head", np.zeros([384, len(KINDS)], np.float32))
    losses = ops.sparse_softmax_cross_entropy_loss_with_logits(builder.placeholder("label", [None], np.int64), logits)
    return builder.build({"probabilities": ops.softmax(logits)}, losses=ops.reduce_mean(losses), device=device)


def tokenized(texts: list[str]) -> dict[str, Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(texts)
    parts = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(each, part) for each in encoded]) for name, part in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("save", metavar="OUT.onnx")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    texts = [" ".join(words) for openings in OPENINGS for words in itertools.product(openings, THINGS)]
    labels = np.arange(len(KINDS)).repeat(len(texts) // len(KINDS))
    trainer = ndgraph.Trainer(classifier(options.device), training.Adam(2e-4), seed=0)
    trainer.fit(tokenized(texts) | {"label": labels}, epochs=8, batch_size=8, progress=True)
    trainer.save(options.save)

    (probabilities,) = onnxruntime.InferenceSession(options.save).run(None, tokenized(UNSEEN))
    ours = trainer.graph().run(tokenized(UNSEEN))["probabilities"].numpy()
    for text, row in zip(UNSEEN, probabilities, strict=True):
        print(f"{text!r} is a {KINDS[row.argmax()]} ({row.max():.0%})")
    print(f"ONNX Runtime and ndgraph differ by {np.abs(probabilities - ours).max():.0e}")


if __name__ == "__main__":
    main()
