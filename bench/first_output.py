"""A wrapper for exporting the models of transformers."""

from typing import Any

import torch


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Takes a transformers model's inputs by position, and gives its main result."""

    def __init__(self, model: Any, *names: str) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]
