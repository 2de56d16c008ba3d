"""Whether the greedy tokens of exported decoders equal those of transformers in float32, alone and in a batch.

export_decoders.py makes the folders, whose names tell which model each has.
"""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["USE_HUB_KERNELS"] = "0"

import numpy as np
import torch
import transformers

import ndgraph
from engines import Feeds
from export_decoders import OPTIMUM_SOURCES, SMOLLM2

TEXTS = [
    "The tide comes in twice a day because",
    "Once",
    "To bake bread, you need flour, water, salt and yeast. First you mix them, and then",
]
SAMPLE_RATE = 16_000


@dataclass
class Case:
    """The lists have an entry for each sequence. `feeds_for` takes the numbers of those that make a batch."""

    decoder: ndgraph.Graph
    prompts: list[list[int]]
    expected: list[list[int]]
    feeds_for: Callable[[list[int]], Feeds] = lambda rows: {}


def greedy_tokens(model: Any, prompt: list[int], count: int, **source: Any) -> list[int]:
    """This is transformers' plain search, with none of the model's own rules for ending or suppressing tokens."""
    model.generation_config = transformers.GenerationConfig(decoder_start_token_id=prompt[0], pad_token_id=0)
    ids = torch.tensor([prompt])
    inputs = {"decoder_input_ids": ids} if source else {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    text = transformers.GenerationMixin.generate(model, **inputs, **source, max_new_tokens=count, eos_token_id=None)
    return list(text[0, len(prompt) :].tolist())


def language_model(folder: Path, name: str | None, options: argparse.Namespace) -> Case:
    """A model with no name has its weights in the folder, and no tokenizer."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name or folder, dtype=torch.float32)
    prompts = [list(text.encode()) for text in TEXTS]
    if name:
        prompts = transformers.AutoTokenizer.from_pretrained(name)(TEXTS).input_ids
    expected = [greedy_tokens(model, prompt, options.tokens) for prompt in prompts]
    return Case(ndgraph.load(folder / "model.onnx", options.device), prompts, expected)


def encoder_decoder(
    folder: Path, model: Any, prompt: list[int], inputs_for: Callable[[list[int]], Any], options: argparse.Namespace
) -> Case:
    encoder = ndgraph.load(folder / "encoder_model.onnx", options.device)

    def feeds_for(rows: list[int]) -> Feeds:
        inputs = {name: tensor.numpy() for name, tensor in inputs_for(rows).items()}
        mask = {"encoder_attention_mask": inputs["attention_mask"]} if "attention_mask" in inputs else {}
        return {"encoder_hidden_states": encoder.run(inputs)["last_hidden_state"], **mask}

    expected = [greedy_tokens(model, prompt, options.tokens, **inputs_for([row])) for row in range(len(TEXTS))]
    decoder = ndgraph.load(folder / "decoder_model_merged.onnx", options.device)
    return Case(decoder, [prompt] * len(TEXTS), expected, feeds_for)


def t5(folder: Path, name: str, options: argparse.Namespace) -> Case:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def inputs_for(rows: list[int]) -> Any:
        texts = [f"translate English to German: {TEXTS[row]}" for row in rows]
        return tokenizer(texts, padding=True, return_tensors="pt")

    return encoder_decoder(folder, model, [model.config.decoder_start_token_id], inputs_for, options)


def whisper(folder: Path, name: str, options: argparse.Namespace) -> Case:
    """It hears three warbling tones, which need no download."""
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(name, language="en", task="transcribe")

    def sound(row: int) -> Any:
        seconds = np.arange((2 + row) * SAMPLE_RATE) / SAMPLE_RATE
        return np.sin(900 * (1 + row) * seconds + 40 * np.sin(9 * seconds)) * np.sin(5 * seconds) ** 2

    def inputs_for(rows: list[int]) -> Any:
        return processor.feature_extractor(list(map(sound, rows)), sampling_rate=SAMPLE_RATE, return_tensors="pt")

    return encoder_decoder(folder, model, processor.tokenizer.prefix_tokens, inputs_for, options)


def case_of(folder: Path, options: argparse.Namespace) -> Case:
    if folder.name not in OPTIMUM_SOURCES:
        return language_model(folder, SMOLLM2 if folder.name.startswith("genai") else None, options)
    make = {"optimum-t5": t5, "optimum-whisper": whisper}.get(folder.name, language_model)
    return make(folder, OPTIMUM_SOURCES[folder.name][0], options)


def equal_tokens(case: Case, rows: list[int], count: int) -> int:
    prompts = [case.prompts[row] for row in rows]
    steps = ndgraph.generate(case.decoder, prompts, max_tokens=count, feeds=case.feeds_for(rows))
    return int(np.sum(np.transpose(list(steps)) == [case.expected[row] for row in rows]))


def layers_in_place(case: Case) -> int:
    session = case.decoder.session()
    session.run({"input_ids": case.prompts[:1], **case.feeds_for([0])})
    steps = session.profile({"input_ids": [case.expected[0][:1]]})
    return len({step.node for step in steps if step.op == "cached_attention"})


def agrees(folder: Path, options: argparse.Namespace) -> bool:
    case, rows = case_of(folder, options), list(range(len(TEXTS)))
    total = len(rows) * options.tokens
    alone = sum(equal_tokens(case, [row], options.tokens) for row in rows)
    together = equal_tokens(case, rows, options.tokens)
    print(f"| {folder.name} | {alone} of {total} | {together} of {total} | {layers_in_place(case)} |", flush=True)
    return alone == together == total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tokens", type=int, default=40, help="how many follow each prompt")
    options = parser.parse_args()
    print("| model | equal tokens | in a batch | layers on the fast path |\n|---|---|---|---|")
    results = [agrees(folder, options) for folder in options.folders]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
