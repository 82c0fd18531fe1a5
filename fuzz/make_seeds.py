"""Writes the fuzzers' first inputs into FOLDER/model and FOLDER/npy.

The models are single nodes, drawn at random from the signature of every version of every operator.
"""

import argparse
import contextlib
import random
from pathlib import Path
from typing import Any

import numpy as np
from onnx.defs import OpSchema

import onnx
from onnx import TensorProto, helper, numpy_helper

USUAL_INTEGERS = [1, 1, 1, 2, 2, 0, 0, 3, -1]
EXTREME_INTEGERS = [2**31, 2**62, 2**63 - 1, -(2**63), -7, 1000]
USUAL_TYPES = ["tensor(float)", "tensor(int64)"]
MODELS_PER_SCHEMA = 6


class NodeDraw:
    """One random node. Most of its inputs agree in rank, type and size, as most operators want."""

    def __init__(self, schema: OpSchema, chance: random.Random) -> None:
        self.schema = schema
        self.chance = chance
        self.rank = chance.choice([1, 2, 2, 3, 3, 4, 4])
        self.size = chance.choice([1, 2, 2, 4])
        self.types: dict[str, str] = {}

    def integers(self, count: int) -> list[int]:
        pools = self.chance.choices([USUAL_INTEGERS, EXTREME_INTEGERS], [12, 1], k=count)
        return [self.chance.choice(pool) for pool in pools]

    def length(self) -> int:
        return max(0, self.chance.choice([1, self.rank, self.rank - 2, self.rank - 2, 2 * self.rank - 4]))

    def attribute(self, attribute: OpSchema.Attribute) -> Any:
        # The words that a string attribute takes are the quoted ones in its description.
        words = attribute.description.replace("'", '"').replace("`", '"').split('"')[1::2] or ["a"]
        count = self.length() or 1
        return {
            OpSchema.AttrType.INT: self.integers(1)[0],
            OpSchema.AttrType.INTS: self.integers(count),
            OpSchema.AttrType.FLOAT: self.integers(1)[0] / 2,
            OpSchema.AttrType.FLOATS: [number / 2 for number in self.integers(count)],
            OpSchema.AttrType.STRING: self.chance.choice(words),
            OpSchema.AttrType.STRINGS: self.chance.choices(words, k=count),
            OpSchema.AttrType.TENSOR: numpy_helper.from_array(np.array(self.integers(count))),
        }.get(attribute.type)

    def type_of(self, parameter: OpSchema.FormalParameter) -> str:
        allowed = sorted(parameter.types)
        usual = [name for name in USUAL_TYPES if name in allowed][:1]
        choices = usual if usual and self.chance.random() < 0.7 else allowed
        return self.types.setdefault(parameter.type_str, self.chance.choice(choices))

    def add_input(self, graph: onnx.GraphProto, parameter: OpSchema.FormalParameter) -> str:
        name = f"x{len(graph.input) + len(graph.initializer)}"
        kind = self.type_of(parameter)
        element = TensorProto.DataType.Value(kind.strip(")").split("(")[-1].split(",")[0].upper())
        if name != "x0" and kind == "tensor(int64)" and self.chance.random() < 0.7:
            graph.initializer.append(numpy_helper.from_array(np.array(self.integers(self.length()), np.int64), name))
            return name
        rank = self.rank if name == "x0" else self.chance.choice([self.rank, self.rank, 1, 0])
        shape = self.chance.choices([self.size, 1, 3, 0, None], [20, 3, 1, 0.5, 2], k=rank)
        if name != "x0" and kind == "tensor(float)" and None not in shape and self.chance.random() < 0.5:
            graph.initializer.append(numpy_helper.from_array(np.ones(np.array(shape, int), np.float32), name))
            return name
        describe = helper.make_tensor_sequence_value_info if "seq" in kind else helper.make_tensor_value_info
        graph.input.append(describe(name, element, shape))
        return name

    def model(self) -> onnx.ModelProto:
        schema, graph = self.schema, onnx.GraphProto(name="seed")
        extra_inputs = self.chance.randint(0, min(schema.max_input - schema.min_input, 5))
        parameters = [*schema.inputs, *list(schema.inputs)[-1:] * 5][: schema.min_input + extra_inputs]
        inputs = [self.add_input(graph, parameter) for parameter in parameters]
        outputs = [f"y{i}" for i in range(self.chance.randint(max(schema.min_output, 1), min(schema.max_output, 6)))]
        chosen = [each for _, each in sorted(schema.attributes.items()) if each.required or self.chance.random() < 0.3]
        attributes = {each.name: self.attribute(each) for each in chosen}
        graph.node.append(helper.make_node(schema.name, inputs, outputs, domain=schema.domain, **attributes))
        graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid(schema.domain, schema.since_version)])


def write_models(folder: Path, chance: random.Random) -> None:
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda each: (each.name, each.since_version)):
        for index in range(MODELS_PER_SCHEMA):
            with contextlib.suppress(ValueError):
                model = NodeDraw(schema, chance).model()
                (folder / f"{schema.name}-{schema.since_version}-{index}.onnx").write_bytes(model.SerializeToString())


def write_arrays(folder: Path) -> None:
    numbers = np.arange(12).reshape(2, 3, 2)
    for index, dtype in enumerate(["?", "i1", "<u2", ">i4", "<i8", "<f2", ">f4", "<f8", "<c8", "<U3", ">U2", "S4"]):
        array = numbers.astype(dtype)
        for version, layout in enumerate([array, np.asfortranarray(array), array[:0]], start=1):
            with (folder / f"{index}-{version}.npy").open("wb") as file:
                np.lib.format.write_array(file, layout, version=(version, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in ("model", "npy"):
        (arguments.folder / name).mkdir(parents=True, exist_ok=True)
    write_models(arguments.folder / "model", random.Random(arguments.seed))
    write_arrays(arguments.folder / "npy")


if __name__ == "__main__":
    main()
