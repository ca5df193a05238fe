"""Real networks as their users export them, with inputs and what PyTorch makes of those.

    python exports.py [--forms=torchscript,dynamo,coreml] [NAME...]

fills the folder that ANEC_EXPORTS names, and leaves alone what is there:

    NAME/torchscript/model.onnx     torch.onnx.export(dynamo=False)
    NAME/dynamo/model.onnx          torch.onnx.export(dynamo=True), with external data
    NAME/coreml/model.mlpackage     coremltools
    NAME/FORM.failed                why the exporter gave up, in place of the above
    NAME/inputs/*.npy, NAME/outputs/*.npy
"""

import argparse
import os
import shutil
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

FOLDER = Path(os.environ.get("ANEC_EXPORTS") or Path.home() / ".cache" / "anec-exports")
SENTENCE = "A compiler takes a real model, says why it would fall off the engine, and mends it."


class Network(nn.Module):
    """A model with tensors in and a tuple of tensors out, and names for both."""

    def __init__(self, model, inputs, outputs, **options):
        super().__init__()
        self.model, self.inputs, self.outputs, self.options = model, inputs, outputs, options
        self.eval()

    def forward(self, *tensors):
        if not hasattr(self.model, "config"):
            result = self.model(*tensors)
            return result if isinstance(result, tuple) else (result,)
        result = self.model(**dict(zip(self.inputs, tensors)), **self.options)
        return tuple(result[name] for name in self.outputs)

    @property
    def example(self):
        return tuple(self.inputs.values())


def picture(height, width):
    """Smooth shapes with a little noise, in the range of a normalized photograph."""
    coarse = torch.randn(1, 3, height // 16, width // 16)
    smooth = nn.functional.interpolate(coarse, (height, width), mode="bicubic")
    return (smooth + 0.1 * torch.randn_like(smooth)).clamp(-2.1, 2.6)


def settled(model, x):
    """Gives a seeded model's batch norms the statistics of `x`, as training would."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1.0)
            nn.init.normal_(module.bias, 0.5, 0.2)
    with torch.no_grad():
        model.train()(x)
    return model.eval()


def tokens(name, length):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    return tokenizer(
        SENTENCE, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
    )


def text_encoder(name, keys):
    from transformers import AutoModel

    encoded = tokens(name, 32)
    inputs = {key: encoded[key] for key in keys}
    return Network(AutoModel.from_pretrained(name), inputs, ["last_hidden_state"])


def resnet18():
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return Network(model, {"image": picture(224, 224)}, ["logits"])


def resnet50():
    import timm

    model = timm.create_model("resnet50.a1_in1k", pretrained=True)
    return Network(model, {"image": picture(224, 224)}, ["logits"])


def minilm():
    keys = ["input_ids", "attention_mask", "token_type_ids"]
    return text_encoder("sentence-transformers/all-MiniLM-L6-v2", keys)


def distilbert():
    return text_encoder("distilbert/distilbert-base-uncased", ["input_ids", "attention_mask"])


def mobilenetv3():
    import timm

    batch = torch.cat([picture(224, 224) for _ in range(4)])
    model = settled(timm.create_model("mobilenetv3_small_100"), batch)
    return Network(model, {"image": batch[:1].clone()}, ["logits"])


class UNet(nn.Module):
    """Two levels: one goes up by a transposed convolution, the other by bilinear resizing."""

    def __init__(self):
        super().__init__()
        self.down1, self.down2 = self.block(3, 16), self.block(16, 32)
        self.middle, self.widen = self.block(32, 64), nn.ConvTranspose2d(64, 32, 2, 2)
        self.up2, self.up1 = self.block(64, 32), self.block(48, 16)
        self.head = nn.Conv2d(16, 2, 1)

    @staticmethod
    def block(before, after):
        return nn.Sequential(
            nn.Conv2d(before, after, 3, padding=1),
            nn.BatchNorm2d(after),
            nn.ReLU(),
            nn.Conv2d(after, after, 3, padding=1, padding_mode="reflect"),
            nn.GroupNorm(4, after),
            nn.LeakyReLU(0.1),
        )

    def forward(self, x):
        first = self.down1(x)
        second = self.down2(nn.functional.max_pool2d(first, 2, 2))
        x = self.widen(self.middle(nn.functional.avg_pool2d(second, 2, 2)))
        x = self.up2(torch.cat([x, second], 1))
        x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear")
        return self.head(self.up1(torch.cat([x, first], 1)))


def unet():
    image = picture(96, 96)
    return Network(settled(UNet(), image), {"image": image}, ["mask"])


def dinov2():
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small")
    return Network(model, {"pixel_values": picture(224, 224)}, ["last_hidden_state"])


def whisper_encoder():
    from transformers import WhisperFeatureExtractor, WhisperModel

    seconds = np.arange(16000 * 8) / 16000
    chirp = 0.3 * np.sin(2 * np.pi * (200 + 90 * seconds) * seconds) * np.sin(3 * seconds) ** 2
    sound = chirp + 0.01 * torch.randn(len(seconds)).numpy()
    features = WhisperFeatureExtractor()(sound, sampling_rate=16000, return_tensors="pt")
    model = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return Network(model, {"input_features": features.input_features}, ["last_hidden_state"])


def vit():
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Network(model, {"pixel_values": picture(224, 224)}, ["logits"])


def detr():
    from transformers import AutoModelForObjectDetection

    model = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Network(model, {"pixel_values": picture(256, 320)}, ["logits", "pred_boxes"])


NETWORKS = {
    make.__name__: make
    for make in (
        resnet18,
        resnet50,
        minilm,
        unet,
        mobilenetv3,
        distilbert,
        dinov2,
        whisper_encoder,
        vit,
        detr,
    )
}


def to_onnx(network, path, dynamo, **options):
    names = {"input_names": list(network.inputs), "output_names": network.outputs}
    torch.onnx.export(network, network.example, path, dynamo=dynamo, **names, **options)


def new_ones(like, size, dtype=None, **_):
    return torch.full(size, 1, dtype=dtype or like.dtype)


def to_program(network):
    """coremltools lacks two ops with which transformers makes its masks."""
    program = torch.export.export(network, network.example)
    program = program.run_decompositions({torch.ops.aten.new_ones.default: new_ones})
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.__and__.Tensor):
        node.target = torch.ops.aten.logical_and.default
    return program


def convert_program(network, program, path):
    import coremltools as ct

    inputs = [
        ct.TensorType(name, dtype=None if x.is_floating_point() else np.int32)
        for name, x in network.inputs.items()
    ]
    outputs = [ct.TensorType(name) for name in network.outputs]
    target = ct.target.iOS17
    package = ct.convert(program, inputs=inputs, outputs=outputs, minimum_deployment_target=target)
    package.save(str(path))


def to_package(network, path):
    convert_program(network, to_program(network), path)


FORMS = {
    "torchscript": ("model.onnx", lambda network, path: to_onnx(network, path, False)),
    "dynamo": ("model.onnx", lambda network, path: to_onnx(network, path, True, verbose=False)),
    "coreml": ("model.mlpackage", to_package),
}


def publish(folder, write):
    """Has `write` fill a folder, which gets its name only when it is complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=folder.parent, prefix="."))
    try:
        write(scratch)
        scratch.chmod(0o755)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def save_tensors(folder, tensors):
    def write(scratch):
        for name, tensor in tensors.items():
            array = tensor.contiguous().numpy()
            np.save(scratch / name, array.astype(np.int32) if array.dtype == np.int64 else array)

    if not folder.exists():
        publish(folder, write)


def load_tensors(folder):
    return {path.stem: torch.from_numpy(np.load(path)) for path in folder.glob("*.npy")}


def save_example(folder, network):
    save_tensors(folder / "inputs", network.inputs)
    if not (folder / "outputs").exists():
        with torch.no_grad():
            save_tensors(folder / "outputs", dict(zip(network.outputs, network(*network.example))))


def load_example(folder):
    """The inputs and the outputs, as arrays by name."""
    parts = (load_tensors(folder / part) for part in ("inputs", "outputs"))
    return [{name: tensor.numpy() for name, tensor in part.items()} for part in parts]


def export(name, form):
    """The model's path, after exporting it if need be. None if the exporter cannot."""
    folder, (file, convert) = FOLDER / name, FORMS[form]
    failure = folder / f"{form}.failed"
    if not (folder / form).exists() and not failure.exists():
        torch.manual_seed(0)
        network = NETWORKS[name]()
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            save_example(folder, network)
            try:
                publish(folder / form, lambda scratch: convert(network, scratch / file))
            except Exception:
                failure.write_text(traceback.format_exc())
    return None if failure.exists() else folder / form / file


def downloaded_minilm():
    """The ONNX file that transformers.js uses, where the Hugging Face cache keeps it."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Exports real networks.")
    parser.add_argument("names", nargs="*", default=list(NETWORKS))
    parser.add_argument("--forms", default=",".join(FORMS))
    arguments = parser.parse_args()
    for name in arguments.names:
        for form in arguments.forms.split(","):
            print(name, form, export(name, form) or "failed", flush=True)
