"""Image models, exported by PyTorch."""

from pathlib import Path
from typing import Any

import timm
import torch
import transformers

from bench.recipes.export import export, seeded


def export_classifier(target: Path, model: torch.nn.Module) -> None:
    export(target, model, {"image": torch.randn(2, 3, 224, 224)}, ["logits"], free={"image": {0: "batch"}})


def resnet50(target: Path) -> None:
    export_classifier(target, timm.create_model("resnet50.a1_in1k", pretrained=True))


def mobilenetv2(target: Path) -> None:
    model = seeded(lambda: timm.create_model("mobilenetv2_100"))
    # Without true statistics in the normalisations, random weights shrink the activations to nothing.
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], model)
    export_classifier(target, model)


def vit(target: Path) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    inputs = {"image": torch.randn(2, 3, 224, 224)}
    export(target, model, inputs, ["logits"], call=lambda image: model(image).logits, free={"image": {0: "batch"}})


def dinov2(target: Path, dynamo: bool) -> None:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    # Not the size that it was trained at, so the position embeddings are resized.
    inputs = {"image": torch.randn(1, 3, 98, 126)}
    export(target, model, inputs, ["tokens", "pooled"], call=lambda image: model(image)[:2], dynamo=dynamo)


def detr(target: Path, dynamo: bool) -> None:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    inputs = {"image": torch.randn(1, 3, 128, 160)}
    export(target, model, inputs, ["logits", "boxes"], call=lambda image: model(image)[:2], dynamo=dynamo)


def small_sam() -> Any:
    """Segment Anything's structure, with windows that need padding and one global layer."""
    vision = {"hidden_size": 96, "num_hidden_layers": 3, "num_attention_heads": 3, "mlp_dim": 384, "image_size": 256}
    vision |= {"window_size": 7}
    config = transformers.SamConfig(
        vision_config={**vision, "global_attn_indexes": [1]}, prompt_encoder_config={"image_size": 256}
    )
    model = transformers.SamModel(config)
    # The library starts position biases at zero, which would hide faults in them.
    for parameter in model.parameters():
        if parameter.ndim > 1:
            torch.nn.init.normal_(parameter, std=0.05)
    return model


def sam_encoder(target: Path, small: bool, dynamo: bool = False) -> None:
    model = seeded(small_sam) if small else transformers.SamModel.from_pretrained("facebook/sam-vit-base")
    encoder, size = model.vision_encoder, model.config.vision_config.image_size
    inputs = {"image": torch.randn(1, 3, size, size)}
    export(target, encoder, inputs, ["embeddings"], call=lambda image: encoder(image)[0], dynamo=dynamo)


def sam_decoder(target: Path, dynamo: bool) -> None:
    model = seeded(small_sam)

    def decode(embeddings: torch.Tensor, points: torch.Tensor, labels: torch.Tensor) -> Any:
        result = model(image_embeddings=embeddings, input_points=points, input_labels=labels)
        return result.iou_scores, result.pred_masks

    inputs = {
        "embeddings": torch.randn(1, 256, 16, 16),
        "points": torch.rand(1, 1, 3, 2) * 256,
        "labels": torch.ones(1, 1, 3, dtype=torch.int64),
    }
    export(target, model, inputs, ["scores", "masks"], call=decode, dynamo=dynamo)
