"""Exports object detectors to ONNX: torchvision's three, and DETR with its weights from Hugging Face.

torchvision's own weights are on no model hub, so its detectors have seeded random ones. Their scores are spread out, so
that each finds many boxes and few ties.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from torchvision.models import detection

SIZE = (480, 640)


class Detr(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, is_pretrained: bool) -> None:
        super().__init__()
        kind = transformers.DetrForObjectDetection
        config = transformers.DetrConfig(use_pretrained_backbone=False)
        self.model = kind.from_pretrained("facebook/detr-resnet-50") if is_pretrained else kind(config)

    def forward(self, pixels: Any) -> Any:
        result = self.model(pixels)
        return result.logits, result.pred_boxes


def random_detector(name: str) -> Any:
    torch.manual_seed(0)
    model = getattr(detection, f"{name}_resnet50_fpn")(
        weights=None, weights_backbone=None, min_size=SIZE[0], max_size=SIZE[1]
    )
    # One batch sets the norms' statistics, without which the features grow with each layer.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.backbone.train()(torch.rand(1, 3, *SIZE) * 4 - 2)
        if name == "retinanet":
            model.head.classification_head.cls_logits.weight *= 3
        else:
            model.roi_heads.box_predictor.cls_score.weight *= 0.5
    return model.eval()


def export(name: str, path: Path, is_pretrained: bool) -> None:
    image = torch.rand(3, *SIZE)
    if name == "detr":
        model, inputs, free = Detr(is_pretrained).eval(), image[None], {0: "batch", 2: "height", 3: "width"}
    else:
        model, inputs, free = random_detector(name), [image], {1: "height", 2: "width"}
    torch.onnx.export(
        model, (inputs,), path, input_names=["image"], dynamic_axes={"image": free}, opset_version=17, dynamo=False
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["fasterrcnn", "maskrcnn", "retinanet", "detr"])
    parser.add_argument("--offline", action="store_true", help="give DETR random weights too")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in options.names:
        export(name, options.folder / f"{name}.onnx", not options.offline)


if __name__ == "__main__":
    main()
