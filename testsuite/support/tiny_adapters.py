"""PEFT adapters for tiny_models' models, and what a model becomes with one, worked out here."""

import copy
import json
from pathlib import Path
from typing import NamedTuple

import tensors
import tiny_models
from model_runs import ModelRuns

TOKENS = "72,101,108,108,111,33"


class Model(NamedTuple):
    config: dict
    weights: dict

    @property
    def transposed(self):
        return self.config["model_type"] == "gpt2"

    def projections(self):
        """The inputs and outputs of each module."""
        return {
            name.removesuffix(".weight"): tensor.shape if self.transposed else tensor.shape[::-1]
            for name, tensor in self.weights.items()
            if len(tensor.shape) == 2 and ("attn." in name or ".mlp." in name)
        }


def make_model(folder, family, **settings):
    return Model(*tiny_models.make(folder, family, **settings))


def matrix_name(module, matrix):
    return f"base_model.model.{module}.lora_{matrix}.weight"


def matrices(model, ranks, dtype="f32", seed=0, a_scale=0.15, b_scale=0.1):
    """`ranks` is by module, or one number for every projection."""
    projections = model.projections()
    if isinstance(ranks, int):
        ranks = dict.fromkeys(projections, ranks)
    found = {}
    for module, rank in ranks.items():
        inputs, outputs = projections[module]
        for matrix, shape, scale in ("A", [rank, inputs], a_scale), ("B", [outputs, rank], b_scale):
            name = matrix_name(module, matrix)
            found[name] = tensors.normal(dtype, shape, f"{seed}{name}", scale)
    return found


def save(folder, weights, **settings):
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": "all-linear"}
    Path(folder).mkdir()
    Path(folder, "adapter_config.json").write_text(json.dumps(config | settings))
    tensors.save_safetensors(Path(folder, "adapter_model.safetensors"), weights)
    return weights


def merged(model, weights, scales):
    """`scales` is by module, or one number for every projection."""
    if not isinstance(scales, dict):
        scales = dict.fromkeys(model.projections(), scales)
    result = dict(model.weights)
    for module, scale in scales.items():
        a, b = (weights[matrix_name(module, matrix)] for matrix in "AB")
        (rank, inputs), outputs = a.shape, b.shape[0]
        weight = result[f"{module}.weight"] = copy.copy(result[f"{module}.weight"])
        values = weight.values = list(weight.values)
        for o in range(outputs):
            for i in range(inputs):
                change = sum(b.values[o * rank + r] * a.values[r * inputs + i] for r in range(rank))
                values[i * outputs + o if model.transposed else o * inputs + i] += scale * change
    return Model(model.config, result)


def distance(first, second):
    """Between the logits of two results, as a share of the largest."""
    ours, theirs = ([x for row in result["logits"] for x in row] for result in (first, second))
    assert len(ours) == len(theirs) > 0
    return max(abs(x - y) for x, y in zip(ours, theirs)) / max(map(abs, theirs))


class AdapterWorkshop(ModelRuns):
    def swap(self, *arguments, model="model", backend="cpu"):
        """Returns a result for each name that is selected."""
        flags = ["--tokens", TOKENS, "--context=32", "--backend", backend]
        return self.lines(["swap-adapters", model, *flags, *arguments])
