"""Small PyTorch modules, converted by coremltools and compiled by anec, against PyTorch."""

import coremltools as ct
import pytest
import torch
import torch.nn.functional as F
from coremltools.converters.mil import Builder
from coremltools.converters.mil.frontend.torch.ops import _add_gru_layer
from torch import nn

from toolchain import largest_error


class Wrapped(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def convert(folder, module, x, target=ct.target.iOS17, dynamic=None, **options):
    program = torch.export.export(module.eval(), (x,), dynamic_shapes=dynamic)
    model = ct.convert(
        program.run_decompositions({}),
        outputs=[ct.TensorType(name="y")],
        minimum_deployment_target=target,
        skip_model_load=True,
        **options,
    )
    model.save(str(folder / "model.mlpackage"))
    return folder / "model.mlpackage"


def check(toolchain, model, module, x):
    for backend, bound in (("cpu", 5e-3), ("sim", 1e-2)):
        assert largest_error(toolchain.run(model, backend, x=x)["y"], module(x)) < bound, backend


def sample(x, **options):
    return F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), **options)


IMAGE, SEQUENCE = (1, 4, 9, 10), (40, 2, 6)
MODULES = {
    "conv3d": ((1, 2, 5, 6, 7), lambda: nn.Sequential(nn.Conv3d(2, 3, 2), nn.MaxPool3d(2))),
    "deconv1d": ((1, 4, 9), lambda: nn.ConvTranspose1d(4, 6, 3, 3, 1, 2, groups=2)),
    "max_pool": (IMAGE, lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True)),
    "adaptive_pool": (IMAGE, lambda: nn.AdaptiveAvgPool2d((3, 4))),
    "nearest": (IMAGE, lambda: nn.Upsample((13, 25))),
    "bilinear": (IMAGE, lambda: nn.Upsample((13, 7), mode="bilinear")),
    "aligned": (IMAGE, lambda: nn.Upsample((18, 7), mode="bilinear", align_corners=True)),
    "grid": (
        IMAGE,
        lambda: Wrapped(lambda x: sample(x, padding_mode="reflection", align_corners=False)),
    ),
    "norms": (IMAGE, lambda: nn.Sequential(nn.GroupNorm(2, 4), nn.InstanceNorm2d(4), nn.PReLU(4))),
    "response": (IMAGE, lambda: nn.LocalResponseNorm(3, alpha=1)),
    "activations": (
        IMAGE,
        lambda: nn.Sequential(nn.Hardswish(), nn.Softplus(2), nn.Mish(), nn.SELU()),
    ),
    "pads": (IMAGE, lambda: nn.Sequential(nn.ReflectionPad2d(3), nn.ReplicationPad2d(1))),
    "search": (IMAGE, lambda: Wrapped(lambda x: x.topk(3, 2)[0].cumsum(-1).flip(1).tril())),
    "attention": (SEQUENCE, lambda: nn.TransformerEncoderLayer(6, 2, 8, dropout=0)),
}


@pytest.mark.parametrize("name", MODULES)
def test_module(toolchain, name):
    shape, make = MODULES[name]
    module, x = Wrapped(lambda x, layer: layer(x), make()), torch.randn(shape).half().float()
    model = toolchain.compile(convert(toolchain.folder, module, x))
    check(toolchain, model, module, x)


@pytest.mark.parametrize("target", [ct.target.iOS16, ct.target.iOS17])
@pytest.mark.parametrize("from_zeros", [False, True])
def test_gru_loop(toolchain, target, from_zeros):
    """Only a traced GRU converts, and PyTorch no longer traces; so this calls the rule for one."""
    layer, x, h = nn.GRU(6, 5), torch.randn(SEQUENCE), torch.randn(1, 2, 5) * (not from_zeros)
    weights = [weight.detach().numpy() for weight in layer.parameters()]

    @Builder.program(
        [Builder.TensorSpec(SEQUENCE), Builder.TensorSpec(h.shape)], opset_version=target
    )
    def program(x, h):
        start = Builder.const(val=torch.zeros(h.shape).numpy()) if from_zeros else h
        return _add_gru_layer(x, start, *weights, "y", "last")

    package = toolchain.folder / "model.mlpackage"
    ct.convert(program, minimum_deployment_target=target, skip_model_load=True).save(str(package))
    model = toolchain.compile(package)
    assert model.read_text().count("= gru(") == 1
    assert largest_error(toolchain.run(model, "sim", x=x, h=h)["y"], layer(x, h)[0]) < 5e-3


def test_flexible_length(toolchain):
    module = Wrapped(lambda x, layer: layer(x.flatten(0, 1)).unsqueeze(0).mean(1), nn.Linear(6, 4))
    length = torch.export.Dim("length", min=2, max=64)
    package = convert(toolchain.folder, module, torch.randn(1, 8, 6), dynamic=[{1: length}])
    check(
        toolchain, toolchain.compile(package, "--shape", "x=1x21x6"), module, torch.randn(1, 21, 6)
    )


def test_image_input(toolchain):
    x = torch.rand(1, 3, 8, 8)
    module = Wrapped(lambda x, layer: layer(x), nn.Conv2d(3, 2, 3))
    image = ct.ImageType("x", x.shape, scale=1 / 255)
    model = toolchain.compile(convert(toolchain.folder, module, x, inputs=[image]))
    assert "input 'x' is an image" in toolchain.stderr
    assert largest_error(toolchain.run(model, "sim", x=x * 255)["y"], module(x)) < 1e-2


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2, 3, dtype=torch.float16))

    def forward(self, x):
        self.total += x
        return self.total * 2


def test_state(toolchain):
    x = torch.randn(2, 3).half()
    model = toolchain.compile(convert(toolchain.folder, Accumulator(), x, ct.target.iOS18))
    results = toolchain.run(model, "sim", x=x, total=x)
    assert torch.equal(results["y"], 4 * x) and torch.equal(results["total"], 2 * x)
