"""The gradient of every op, compiled and run, against PyTorch's autograd in float64."""

import pytest
import torch

from op_cases import CASES
from toolchain import largest_error

# A backward pass is several roundings deep, and reads a forward pass that was rounded too.
TOLERANCE = {"cpu": 4e-3, "sim": 1.5e-2}


@pytest.mark.parametrize("form", ["wrt", "matching"])
@pytest.mark.parametrize(
    "case",
    [case for case in CASES if case.differentiable],
    ids=lambda case: case.expression,
)
def test_gradient(toolchain, case, form):
    tensors = case.draw()
    floats = [name for name, tensor in tensors.items() if tensor.is_floating_point()]
    leaves = {
        n: t.double().requires_grad_() if n in floats else t.long() for n, t in tensors.items()
    }
    out = case.reference(*leaves.values())
    dy = torch.randn(out.shape).half()
    out.backward(dy.double())

    # With `matching` every float is a weight; the first is made to depend on an input.
    weights = {n: tensors[n] for n in floats if n[0] == "w" or form == "matching"}
    inputs = {n: t for n, t in tensors.items() if n not in weights} | {"dy": dy}
    types = {
        n: f"{'f16' if t.is_floating_point() else 'i32'}{list(t.shape)}"
        for n, t in (tensors | inputs).items()
    }
    lines = [f"graph main({', '.join(f'{name}: {types[name]}' for name in inputs)}) {{"]
    lines += [f'{name} = weight("{name}", {types[name]})' for name in weights]
    lines += [f"{'host' if case.host_only else 'kernel'} forward {{"]
    if form == "matching" and len(floats) > 1:
        lines += [f"{floats[0]} = {floats[0]} + reduce_max(dy * 0, keep_dims=false)"]
    lines += [f"out = cast({case.expression}, dtype=f16)", "}"]
    if form == "wrt":
        lines += [f'output "grad.{name}" = grad(out, dy, wrt=[{name}])' for name in floats]
    else:
        lines += ['grad(out, dy, matching="*")']
    model = toolchain.compile("\n".join([*lines, "return out", "}"]), weights=weights or None)

    for backend, tolerance in TOLERANCE.items():
        results = toolchain.run(model, backend, **inputs)
        for name in floats:
            actual, expected = results.get(f"grad.{name}"), leaves[name].grad
            if expected is None or not expected.any():
                assert actual is None or not actual.any(), (backend, name)
            else:
                assert largest_error(actual, expected) <= tolerance, (backend, name)
