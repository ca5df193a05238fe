"""Many kinds of network, tiny and seeded, from both of PyTorch's exporters."""

import warnings

import pytest
import timm
import torch
import transformers as hf
from torch import nn

import exports
import onnx_runs
from exports import Network, picture, settled
from test_onnx_models import check

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"intermediate_size": 64}
WORDS = {**SIZES, "vocab_size": 100, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = {**WORDS, "num_key_value_heads": 2, "use_cache": False}
SEQ2SEQ = {"d_model": 32, "vocab_size": 100, "use_cache": False}
TWO_STACKS = {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 64}.items()
}


def words():
    mask = (torch.arange(12) < 9).long().unsqueeze(0)
    return {"input_ids": torch.randint(3, 100, (1, 12)) * mask, "attention_mask": mask}


def from_config(family, inputs, outputs=("last_hidden_state",), **settings):
    def make():
        config = hf.AutoConfig.for_model(family, **settings)
        return Network(hf.AutoModel.from_config(config), inputs(), list(outputs))

    return make


def translation():
    return {**words(), "decoder_input_ids": torch.randint(3, 100, (1, 5))}


def image():
    return {"pixel_values": picture(64, 64)}


def from_timm(name, **settings):
    def make():
        batch = torch.cat([picture(64, 64) for _ in range(8)])
        model = settled(timm.create_model(name, num_classes=10, **settings), batch)
        return Network(model, {"image": batch[:1].clone()}, ["logits"])

    return make


def from_module(module, *shape):
    return lambda: Network(module(), {"x": torch.randn(*shape)}, ["y"])


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 16, 2, batch_first=True, bidirectional=True)
        self.gru, self.head = nn.GRU(32, 8, batch_first=True), nn.Linear(8, 5)

    def forward(self, x):
        return self.head(self.gru(self.lstm(x)[0])[0]).log_softmax(-1)


class Detector(nn.Module):
    """In the manner of YOLO: a pooling pyramid, and boxes that are decoded on a grid."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(12, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.SiLU())
        self.head = nn.Conv2d(32, 19, 1)

    def forward(self, x):
        corners = [x[..., row::2, column::2] for row in (0, 1) for column in (0, 1)]
        kept, pooled = self.stem(torch.cat(corners, 1)).chunk(2, 1)
        pyramid = [nn.functional.max_pool2d(pooled, size, 1, size // 2) for size in (3, 5, 9)]
        x = nn.functional.interpolate(torch.cat([kept, *pyramid], 1), scale_factor=2)
        bins, classes = self.head(x).flatten(2).split([16, 3], 1)
        sides = (bins.unflatten(1, (4, 4)).softmax(2) * torch.arange(4.0).view(4, 1)).sum(2)
        grid = torch.stack(torch.meshgrid(*map(torch.arange, x.shape[2:]), indexing="ij"))
        boxes = sides.clone()
        boxes[:, :2] = grid.flatten(1) + 0.5 - sides[:, :2]
        return torch.cat([boxes / 8, classes.sigmoid()], 1)


class Warp(nn.Module):
    def __init__(self):
        super().__init__()
        self.flow, self.up = nn.Conv2d(4, 2, 3, padding=1), nn.Conv2d(4, 8, 3, padding=1)
        self.act = nn.Sequential(nn.PixelShuffle(2), nn.InstanceNorm2d(2), nn.PReLU(2))

    def forward(self, x):
        grid = self.flow(x).tanh().permute(0, 2, 3, 1)
        x = self.act(self.up(nn.functional.grid_sample(x, grid, align_corners=False)))
        x = nn.functional.normalize(x.roll(3, -1).flip(2), dim=1) + x.cumsum(2).std()
        return nn.functional.adaptive_avg_pool2d(x, 4)


def encoder_stack():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2)


NETWORKS = {
    "gpt2": from_config("gpt2", words, **WORDS, use_cache=False),
    "llama": from_config("llama", words, **DECODER),
    "qwen3": from_config("qwen3", words, **DECODER, head_dim=8),
    "gemma2": from_config("gemma2", words, **DECODER, head_dim=8, sliding_window=4),
    "roberta": from_config("roberta", words, **WORDS),
    "mpnet": from_config("mpnet", words, **WORDS),
    "deberta": from_config(
        "deberta-v2", words, **WORDS, relative_attention=True, pos_att_type=["p2c", "c2p"]
    ),
    "modernbert": from_config("modernbert", words, **WORDS, cls_token_id=1, sep_token_id=2),
    "clip_text": from_config("clip_text_model", words, ["pooler_output"], **WORDS),
    "t5": from_config("t5", translation, **SEQ2SEQ, d_kv=8, d_ff=64, num_layers=1, num_heads=4),
    "bart": from_config("bart", translation, **SEQ2SEQ, **TWO_STACKS),
    "swin": from_config(
        "swin", image, image_size=64, embed_dim=16, depths=[2, 2], num_heads=[2, 4], window_size=4
    ),
    "convnext": from_config("convnextv2", image, hidden_sizes=[8, 16, 24, 32], depths=[1] * 4),
    "segformer": from_config("segformer", image, hidden_sizes=[8, 16, 20, 32], depths=[1] * 4),
    "wav2vec2": from_config(
        "wav2vec2",
        lambda: {"input_values": torch.randn(1, 4000)},
        **SIZES,
        conv_dim=[16] * 7,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=4,
    ),
    "efficientnet": from_timm("tf_efficientnet_b0"),
    "mobilevit": from_timm("mobilevit_xxs"),
    "recurrent": from_module(Recurrent, 2, 7, 8),
    "detector": from_module(Detector, 1, 3, 32, 32),
    "warp": from_module(Warp, 1, 4, 8, 8),
    "encoder_stack": from_module(encoder_stack, 2, 6, 32),
}


def open_axes(network):
    """The batch, and the length of a text."""
    return {name: [0] if x.is_floating_point() else [0, 1] for name, x in network.inputs.items()}


def flexible_torchscript(network, path):
    """This opset has no op for a layer norm or a GELU."""
    exports.to_onnx(network, path, False, opset_version=16, dynamic_axes=open_axes(network))


def flexible_dynamo(network, path):
    """This opset has Attention, RMSNormalization and RotaryEmbedding."""
    shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in open_axes(network).values()]
    exports.to_onnx(network, path, True, opset_version=23, dynamic_shapes=(tuple(shapes),))


EXPORTERS = {form: exports.FORMS[form][1] for form in ("torchscript", "dynamo")}
EXPORTERS |= {export.__name__: export for export in (flexible_torchscript, flexible_dynamo)}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", NETWORKS)
def test_architecture(name, exporter, tmp_path):
    def write(folder):
        network = NETWORKS[name]()
        exports.save_example(folder, network)
        EXPORTERS[exporter](network, folder / "model.onnx")

    folder = exports.FOLDER / "tiny" / f"{name}-{exporter}"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if not folder.exists():
                exports.publish(folder, write)
    except torch.onnx.OnnxExporterError as error:
        pytest.skip(f"PyTorch cannot export {name} this way: {str(error)[:100]}")
    inputs, expected = exports.load_example(folder)
    shapes = [f"--shape={key}={'x'.join(map(str, x.shape))}" for key, x in inputs.items()]
    artifact = onnx_runs.compile_model(folder / "model.onnx", tmp_path, "--verify-each", *shapes)
    check(artifact, inputs, expected, f"{name} by {exporter}")
