"""Chat with SmolLM2-135M-Instruct. Each line of the standard input is a message.

It needs the package "tokenizers<1", and a folder with model.onnx and tokenizer.json. Either of these makes one:

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -p int4 -e cpu -o smollm2 \\
        --extra_options hf_token=false
    optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct --task text-generation-with-past smollm2
"""

import argparse
import sys
from pathlib import Path

from tokenizers import Tokenizer, decoders

import ndgraph

# The model was trained on turns in this form, which is called ChatML.
END = "<|im_end|>"
OPENING = f"<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face{END}"
TURN = f"\n<|im_start|>user\n{{}}{END}\n<|im_start|>assistant\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--temperature", type=float, help="by default, the likeliest token is taken")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    end = tokenizer.token_to_id(END)
    graph = ndgraph.load(arguments.folder / "model.onnx", arguments.device)
    # The session holds the conversation so far, so each turn feeds only the text that it has not seen.
    session = graph.session()
    unseen = OPENING
    for message in sys.stdin:
        prompt = tokenizer.encode(unseen + TURN.format(message.strip()), add_special_tokens=False).ids
        answer = ndgraph.generate(
            graph, prompt, arguments.max_tokens, temperature=arguments.temperature, stop=end, session=session
        )
        text = decoders.DecodeStream(skip_special_tokens=True)  # It holds a token back until its character is whole.
        token = None
        for token in answer:
            print(text.step(tokenizer, token) or "", end="", flush=True)
        print(flush=True)
        unseen = "" if token == end else END  # An answer that was cut short still needs its end.


if __name__ == "__main__":
    main()
