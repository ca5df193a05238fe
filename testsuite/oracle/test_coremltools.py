"""What anec emits, judged by coremltools alone: no anec code reads the files back."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import mil_text
from op_cases import CASES
from replay import NUMPY_DTYPES, read_blob, replay
from toolchain import EXAMPLES, largest_error

MIL_DTYPES = {"f16": "fp16", "f32": "fp32", "i32": "int32", "bool": "bool"}
OPSETS = ["ios18", "ios16"]


def convert(array, description):
    return np.asarray(array).astype(NUMPY_DTYPES[MIL_DTYPES[description["dtype"]]])


class Artifact:
    """Follows a manifest's schedule, and replays each program on the way."""

    def __init__(self, model):
        self.folder = model.parent
        self.functions = mil_text.parse(model.read_text())
        self.manifest = json.loads(model.with_suffix(".json").read_text())
        self.tensors = {}

    def check_types(self):
        for function in self.functions.values():
            replay(self.folder, function)

    def store(self, index, array):
        description = self.manifest["tensors"][index]
        self.tensors[index] = convert(array, description).reshape(description["shape"])

    def enter(self, port):
        rows = self.tensors[port["tensor"]].reshape(-1, port["width"])
        padding = (port["shape"] or [1])[-1] - port["width"]
        rows = np.pad(rows.astype(float), [(0, 0), (0, padding)], constant_values=np.nan)
        return convert(rows, port).reshape(port["shape"])

    def run_program(self, program):
        function = self.functions[program["function"]]
        values = dict(zip(function.parameters, map(self.enter, program["inputs"])))
        for port, result in zip(program["outputs"], replay(self.folder, function, values)):
            self.store(port["tensor"], np.atleast_1d(result)[..., : port["width"]])

    def load(self, entry):
        path = self.manifest["blobs"][entry["blob"]]["path"]
        blob = mil_text.Blob(f"@model_path/{path}", entry["offset"])
        return read_blob(self.folder, blob, MIL_DTYPES[entry["dtype"]])

    def take_step(self, step):
        operands = [self.tensors[index] for index in step.get("operands", [])]
        if step["step"] == "run":
            self.run_program(self.manifest["programs"][step["program"]])
        elif step["step"] == "load":
            self.store(step["result"], self.load(self.manifest["entries"][step["entry"]]))
        elif step["step"] == "join":
            self.store(step["result"], np.concatenate(operands, step["axis"]))
        else:
            size = self.manifest["tensors"][step["result"]]["shape"][step["axis"]]
            indices = range(step["start"], step["start"] + size)
            self.store(step["result"], operands[0].take(indices, step["axis"]))

    def run(self, **inputs):
        for value in self.manifest["inputs"]:
            self.store(value["tensor"], inputs[value["name"]].numpy())
        for step in self.manifest["schedule"]:
            self.take_step(step)
        outputs = self.manifest["outputs"]
        return {value["name"]: torch.from_numpy(self.tensors[value["tensor"]]) for value in outputs}


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("block", ["kernel", "host"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.expression)
def test_op(toolchain, case, block, opset):
    tensors = case.draw()
    block = "host" if case.host_only else block
    model, inputs = case.compile(toolchain, tensors, block, ["--opset", opset])
    artifact = Artifact(model)
    artifact.check_types()
    # A host program computes in fp32 whatever its types say, and the Builder does not.
    if block == "kernel" or case.host_only:
        assert largest_error(artifact.run(**inputs)["out"], case.expected(tensors)) <= 4e-3


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("example", ["first.gir", "gpt2_block.gir", "llama_train_layer.gir"])
def test_example_types(toolchain, request, example, opset):
    weights = None
    if example == "gpt2_block.gir":
        weights = Path(request.getfixturevalue("gpt2_folder")) / "model.safetensors"
    Artifact(toolchain.compile(EXAMPLES / example, "--opset", opset, weights=weights)).check_types()


def test_training_layer_values(toolchain):
    model = toolchain.compile(EXAMPLES / "llama_train_layer.gir", D=64, HIDDEN=96, H=2, S=12)
    x, dy = torch.randn(2, 1, 64, 1, 12).half()
    replayed = Artifact(model).run(x=x, dy=dy)
    for name, expected in toolchain.run(model, "cpu", x=x, dy=dy).items():
        assert largest_error(replayed[name], expected) <= 1e-2, name


@pytest.mark.parametrize("stored", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_blob_holds_the_rounded_weights(toolchain, stored):
    sizes = [13, 33, 10]
    weights = {f"w{size}": torch.randn(size).to(stored) for size in sizes}
    lines = [f'output "y{n}" = input("x{n}", f16[{n}]) * weight("w{n}", f16[{n}])' for n in sizes]
    model = toolchain.compile("graph main() {\n" + "\n".join(lines) + "\n}", weights=weights)

    statements = mil_text.parse(model.read_text())["main"].statements
    constants = [s.attributes["val"].data for s in statements if s.op == "const"]
    blobs = [data for data in constants if isinstance(data, mil_text.Blob)]
    found = {f"w{len(a)}": a for a in (read_blob(model.parent, blob, "fp16") for blob in blobs)}
    assert found.keys() == weights.keys()
    for name, weight in weights.items():
        assert found[name].tobytes() == weight.half().numpy().tobytes()
