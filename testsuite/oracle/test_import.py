"""MIL ops that the importer spells out with others, against PyTorch, before and after repair."""

import os
import sys

import pytest
import torch
import torch.nn.functional as F

from toolchain import BIN, ROOT

sys.path.append(str(ROOT / "testsuite" / "support"))
import foreign_mil
from tensors import Tensor


def random(*shape):
    return torch.randn(shape).half().float()


def as_tensor(value):
    return Tensor("f16", list(value.shape), value.detach().flatten().tolist())


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Tensors are constants, but for the parameters that are named in `inputs`."""
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")

    def check(op, *results, inputs=("x",), **arguments):
        given = {n: as_tensor(v) if torch.is_tensor(v) else v for n, v in arguments.items()}
        main = foreign_mil.Function(**{name: given[name] for name in inputs})
        expected = {f"y{i}": as_tensor(result) for i, result in enumerate(results)}
        given.update({name: f"%{name}" for name in inputs})
        if op == "einsum":
            given["values"] = (given.pop("x"), given.pop("y"))
        main.op(op, expected, **given)
        flags = main.write(tmp_path)
        fixed = foreign_mil.repair(tmp_path / "model.mil")
        for model, backend in ((tmp_path / "model.mil", "cpu"), (fixed, "cpu"), (fixed, "sim")):
            for name, actual in foreign_mil.run(model, backend, flags).items():
                assert foreign_mil.relative_error(actual, expected[name]) < 3e-3, (model, backend)

    return check


@pytest.mark.parametrize("stride,dilation,groups", [(1, 1, 1), (2, 1, 2), (3, 2, 4)])
@pytest.mark.parametrize("axes", [1, 2])
def test_conv_transpose(check, axes, stride, dilation, groups):
    x, w, bias = random(2, 4, *[5, 6][:axes]), random(4, 3, *[3, 2][:axes]), random(3 * groups)
    function = F.conv_transpose1d if axes == 1 else F.conv_transpose2d
    y = function(x, w, bias, stride, 1, stride - 1, groups, dilation)
    window = {"strides": [stride] * axes, "dilations": [dilation] * axes, "groups": groups}
    padding = {"pad_type": "custom", "pad": [1, 1] * axes, "output_shape": list(y.shape)}
    check("conv_transpose", y, x=x, weight=w, bias=bias, **window, **padding)


def test_conv_same(check):
    x, w = random(1, 3, 7, 8), random(5, 3, 2, 4)
    y = F.conv2d(F.pad(x, (1, 1, 1, 1)), w, stride=(1, 2), dilation=(2, 1))
    check("conv", y, x=x, weight=w, pad_type="same", strides=[1, 2], dilations=[2, 1])


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("kind", ["max", "avg", "avg-inside"])
def test_pool(check, kind, ceil_mode):
    x = random(1, 2, 8, 9)
    window = {"kernel_sizes": [3, 2], "strides": [2, 2], "pad": [1] * 4, "ceil_mode": ceil_mode}
    if kind == "max":
        y = F.max_pool2d(x, (3, 2), 2, 1, ceil_mode=ceil_mode)
    else:
        # Core ML counts ceil_mode's overhang as padding, and PyTorch never counts it.
        divisor = 6 if kind == "avg" else None
        y = F.avg_pool2d(x, (3, 2), 2, 1, ceil_mode, False, divisor_override=divisor)
        window["exclude_padding_from_average"] = kind != "avg"
    check(f"{kind[:3]}_pool", y, x=x, pad_type="custom", **window)


@pytest.mark.parametrize("bidirectional", [False, True])
def test_lstm(check, bidirectional):
    sides = ["", "_reverse"][: 1 + bidirectional]
    module = torch.nn.LSTM(3, 4, bidirectional=bidirectional).half().float()
    x, h, c = random(5, 2, 3), random(len(sides), 2, 4), random(len(sides), 2, 4)
    y, (last_h, last_c) = module(x, (h, c))

    def reordered(name):
        i, f, g, o = getattr(module, name).chunk(4)
        return torch.cat([i, f, o, g])

    weights = {}
    for side, suffix in zip(sides, ["", "_back"]):
        weights[f"weight_ih{suffix}"] = reordered(f"weight_ih_l0{side}")
        weights[f"weight_hh{suffix}"] = reordered(f"weight_hh_l0{side}")
        weights[f"bias{suffix}"] = reordered(f"bias_ih_l0{side}") + reordered(f"bias_hh_l0{side}")
    h, c, last_h, last_c = (torch.cat(list(state), 1) for state in (h, c, last_h, last_c))
    form = {"direction": "bidirectional" if bidirectional else "forward", "output_sequence": True}
    check("lstm", y, last_h, last_c, x=x, initial_h=h, initial_c=c, **weights, **form)


def test_norms(check):
    x, gamma, beta, mean = random(2, 3, 4, 5), random(3), random(3), random(3)
    variance = random(3).abs() + 0.5
    affine = {"x": x, "gamma": gamma, "beta": beta}
    y = F.batch_norm(x, mean, variance, gamma, beta)
    check("batch_norm", y, mean=mean, variance=variance, **affine)
    check("instance_norm", F.instance_norm(x, weight=gamma, bias=beta), **affine)
    check("l2_norm", F.normalize(x.flatten(1)).view_as(x), x=x)
    check("prelu", F.prelu(x, gamma), x=x, alpha=gamma)


def test_resizing(check):
    x = random(2, 8, 2, 4)
    scales = {"scale_factor_height": 2, "scale_factor_width": 3}
    check("upsample_nearest_neighbor", F.interpolate(x, scale_factor=(2, 3)), x=x, **scales)
    check("pixel_shuffle", F.pixel_shuffle(x, 2), x=x, upscale_factor=2)
    wide = x.view(2, 2, 2, 2, 2, 4).permute(0, 3, 4, 1, 5, 2).reshape(2, 2, 4, 8)
    check("depth_to_space", wide, x=x, block_size=2)
    check("space_to_depth", x, x=wide, block_size=2)


def test_products(check):
    q, k, v, mask = random(2, 5, 8), random(2, 6, 8), random(2, 6, 4), random(5, 6)
    y = F.scaled_dot_product_attention(q, k, v, mask)
    check(
        "scaled_dot_product_attention", y, inputs=["query"], query=q, key=k, value=v, attn_mask=mask
    )
    x, w = random(2, 3, 4, 5), random(2, 5, 4, 6)
    equation = "nchw,nwhu->nchu"
    y = torch.einsum(equation, x, w)
    check("einsum", y, x=x, y=w, equation=equation)
