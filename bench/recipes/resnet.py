"""ResNet-50 with timm's trained weights, written without PyTorch and with every BatchNormalization left in."""

from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import onnx
from onnx import helper, numpy_helper


def unfused_resnet50(target: Path) -> None:
    weights = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors", local_dir=target.parent))
    nodes: list[onnx.NodeProto] = []

    def add(op_type: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op_type, inputs, [f"t{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def normalized_conv(x: str, conv: str, norm: str, stride: int = 1) -> str:
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        x = add("Conv", x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return add("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = add("Relu", normalized_conv("image", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate([3, 4, 6, 3], 1):
        for block in range(blocks):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = add("Relu", normalized_conv(x, f"{name}.conv1", f"{name}.bn1"))
            y = add("Relu", normalized_conv(y, f"{name}.conv2", f"{name}.bn2", stride))
            y = normalized_conv(y, f"{name}.conv3", f"{name}.bn3")
            if block == 0:
                x = normalized_conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = add("Relu", add("Add", x, y))
    logits = add("Gemm", add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet50",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(values, name) for name, values in weights.items() if "num_batches" not in name],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7), target)
