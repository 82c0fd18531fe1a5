"""Models of many families, exporters and opsets, which show whether the lead is general."""

from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
import transformers

import onnx
from bench.recipes.export import export, seeded
from bench.recipes.text import TOKEN_AXES, token_ids
from onnx import numpy_helper


def export_image_model(target: Path, model: torch.nn.Module, opset: int, dynamo: bool = False) -> None:
    # Without true statistics in the normalisations, random weights shrink the activations to nothing.
    torch.optim.swa_utils.update_bn([torch.randn(2, 3, 224, 224)], model)

    def call(image: torch.Tensor) -> torch.Tensor:
        result = model(image)
        return result["out"] if isinstance(result, dict) else result

    export(target, model, {"image": torch.randn(1, 3, 224, 224)}, ["result"], call=call, opset=opset, dynamo=dynamo)


def from_timm(target: Path, name: str, opset: int = 17, dynamo: bool = False) -> None:
    export_image_model(target, seeded(lambda: timm.create_model(name)), opset, dynamo)


def from_torchvision(target: Path, name: str, opset: int, **options: object) -> None:
    export_image_model(target, seeded(lambda: torchvision.models.get_model(name, **options)), opset)


def text_encoder(target: Path, name: str, opset: int = 17, dynamo: bool = False) -> None:
    model = transformers.AutoModelForTextEncoding.from_pretrained(name)
    ids = token_ids(8)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    free = dict.fromkeys(inputs, TOKEN_AXES)
    export(
        target,
        model,
        inputs,
        ["encoded"],
        call=lambda *values: model(*values)[0],
        free=free,
        opset=opset,
        dynamo=dynamo,
    )


def from_caffe2(target: Path, name: str) -> None:
    """The onnx package has these opset-9 exports, with a ConstantOfShape in the place of each weight."""
    model = onnx.load(Path(onnx.__file__).parent / "backend" / "test" / "data" / "light" / f"light_{name}.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = constants.pop(node.input[0])
        # Lists may be variances, so they are positive.
        values = (
            random.normal(0, np.prod(shape[1:]) ** -0.5, shape) if len(shape) > 1 else random.uniform(0.5, 1, shape)
        )
        constants[node.output[0]] = values.astype(np.float32)
        graph.node.remove(node)
    image = next(value for value in graph.input if value.type.tensor_type.shape.dim[-1].dim_value == 224)
    for node in graph.node:
        node.input[:] = ["image" if name == image.name else name for name in node.input]
    image.name = "image"
    weights = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph.CopyFrom(onnx.helper.make_graph(graph.node, name, [image], graph.output, weights))
    # From this version on, a weight need not be an input too.
    model.ir_version = 4
    onnx.save(model, target)
