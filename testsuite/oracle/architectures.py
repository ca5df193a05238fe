"""Many kinds of network, tiny and seeded, and the ways to export them."""

import traceback
import warnings

import timm
import torch
import torchvision
import transformers as hf
from torch import nn

import exports
from exports import Network, picture, settled

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"intermediate_size": 64}
SPECIAL = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WORDS = {**SIZES, **SPECIAL, "vocab_size": 100}
PATCHES = {**SIZES, "image_size": 64, "patch_size": 16}
SPEECH = {**SIZES, "conv_dim": [16] * 7, "num_conv_pos_embeddings": 16}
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


def jittered(model):
    """Fresh biases are 0 and fresh gains 1, which would hide a mistake with either."""
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def from_config(family, inputs, outputs=("last_hidden_state",), auto=hf.AutoModel, **settings):
    def make():
        config = hf.AutoConfig.for_model(family, **settings)
        return Network(jittered(auto.from_config(config)), inputs(), list(outputs))

    return make


def ids():
    return torch.randint(3, 100, (1, 5))


def translation():
    return {**words(), "decoder_input_ids": ids()}


def image():
    return {"pixel_values": picture(64, 64)}


def sound():
    return {"input_values": torch.randn(1, 4000)}


def classifier(create, *names, **settings):
    def make():
        batch = torch.cat([picture(64, 64) for _ in range(8)])
        model = settled(create(*names, num_classes=10, **settings), batch)
        return Network(model, {"image": batch[:1].clone()}, ["logits"])

    return make


def from_timm(name, **settings):
    return classifier(timm.create_model, name, **settings)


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


class Cached(nn.Module):
    """One layer of a decoder, with the keys and values of earlier tokens."""

    def __init__(self, decoder):
        super().__init__()
        self.decoder = decoder

    def forward(self, ids, mask, keys, values):
        cache = hf.DynamicCache()
        cache.update(keys, values, 0)
        result = self.decoder(ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        return result.logits, cache.layers[0].keys, cache.layers[0].values


def with_cache(family, heads, **settings):
    def make():
        config = hf.AutoConfig.for_model(family, **settings | {"num_hidden_layers": 1})
        inputs = {"ids": torch.randint(3, 100, (1, 3)), "mask": (torch.arange(8) > 1).long()[None]}
        inputs |= {name: torch.randn(1, heads, 5, 8) for name in ("keys", "values")}
        model = Cached(jittered(hf.AutoModelForCausalLM.from_config(config)))
        return Network(model, inputs, ["logits", "new_keys", "new_values"])

    return make


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.lstm = nn.Embedding(5000, 8), nn.LSTM(8, 8, bidirectional=True)
        self.head = nn.Linear(16, 5)

    def forward(self, ids):
        states, (last, _) = self.lstm(self.words(ids).transpose(0, 1))
        scores = self.head(states).masked_fill((ids == 0).T.unsqueeze(-1), -1e4)
        return scores.logsumexp(0) + last.mean(), scores.argmax(-1).float()


def tagger():
    return Network(Tagger(), {"ids": torch.randint(0, 5000, (2, 9))}, ["scores", "tags"])


class Denoiser(nn.Module):
    """A level of a diffusion U-Net: the time step's sinusoids, and attention to a prompt."""

    def __init__(self):
        super().__init__()
        self.enter, self.down = nn.Conv2d(4, 16, 3, padding=1), nn.Conv2d(16, 16, 3, 2)
        self.time, self.norm, self.gate = nn.Linear(16, 32), nn.GroupNorm(4, 16), nn.Linear(16, 32)
        self.attend = nn.MultiheadAttention(16, 2, kdim=12, vdim=12, batch_first=True)
        self.leave = nn.Sequential(nn.GroupNorm(8, 32, 1e-6), nn.SiLU(), nn.Conv2d(32, 4, 1))

    def forward(self, latent, step, prompt):
        angles = step[:, None].float() * torch.exp(-9.21 * torch.arange(8) / 8)
        scale, shift = self.time(torch.cat([angles.cos(), angles.sin()], 1)).chunk(2, 1)
        skip = self.enter(latent)
        x = self.norm(self.down(nn.functional.pad(skip, (0, 1, 0, 1))))
        x = nn.functional.silu(x * (1 + scale[..., None, None]) + shift[..., None, None])
        tokens = x.flatten(2).transpose(1, 2)
        value, gate = self.gate(self.attend(tokens, prompt, prompt)[0]).chunk(2, -1)
        x = x + (value * nn.functional.gelu(gate)).transpose(1, 2).reshape(x.shape)
        return self.leave(torch.cat([nn.functional.interpolate(x, scale_factor=2.0), skip], 1))


def denoiser():
    inputs = {"latent": torch.randn(2, 4, 8, 8), "step": torch.tensor([981, 3])}
    return Network(jittered(Denoiser()), inputs | {"prompt": torch.randn(2, 7, 12)}, ["noise"])


class Spectrogram(nn.Module):
    """The front of a speech model, whose powers span more than fp16 does."""

    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(64))
        self.register_buffer("bands", torch.rand(10, 33))

    def forward(self, x):
        x = torch.cat([x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]], 1)
        parts = torch.stft(x, 64, 16, window=self.window, return_complex=False)
        x = (self.bands @ parts.square().sum(-1)).clamp(min=1e-10).log10()
        return (torch.maximum(x, x.max() - 8) - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 1e-5)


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
    "wav2vec2": from_config("wav2vec2", sound, **SPEECH),
    "wavlm": from_config("wavlm", sound, **SPEECH),
    "conformer": from_config("wav2vec2-conformer", sound, **SPEECH),
    "whisper": from_config(
        "whisper",
        lambda: {"input_features": torch.randn(1, 80, 40), "decoder_input_ids": ids()},
        **SEQ2SEQ | TWO_STACKS | SPECIAL,
        max_source_positions=20,
    ),
    "encodec": from_config(
        "encodec",
        lambda: {"input_values": torch.randn(1, 1, 400)},
        ["audio_values"],
        **{"hidden_size": 8, "num_filters": 4, "upsampling_ratios": [4, 2], "codebook_size": 16},
        target_bandwidths=[24.0],
    ),
    "gpt2_cached": with_cache("gpt2", 4, **WORDS),
    "llama_cached": with_cache("llama", 2, **DECODER),
    "bloom": from_config("bloom", words, **DECODER),
    "neox": from_config("gpt_neox", words, **DECODER, rotary_pct=0.5),
    "gptj": from_config("gptj", words, **DECODER, rotary_dim=4),
    "xlnet": from_config("xlnet", words, d_model=32, n_layer=1, n_head=4, d_head=8, vocab_size=100),
    "convbert": from_config("convbert", words, **WORDS, embedding_size=16),
    "clip": from_config(
        "clip",
        lambda: words() | image(),
        ["logits_per_image", "image_embeds", "text_embeds"],
        text_config=WORDS,
        vision_config=PATCHES,
    ),
    "siglip": from_config("siglip_vision_model", image, ["pooler_output"], **PATCHES),
    "beit": from_config("beit", image, **PATCHES, use_relative_position_bias=True),
    "yolos": from_config("yolos", image, **SIZES, image_size=[48, 96], num_detection_tokens=3),
    "videomae": from_config(
        "videomae", lambda: {"pixel_values": torch.randn(1, 4, 3, 64, 64)}, **PATCHES, num_frames=4
    ),
    "depth": from_config(
        "depth_anything",
        image,
        ["predicted_depth"],
        hf.AutoModelForDepthEstimation,
        backbone_config={"model_type": "dinov2", **PATCHES, "image_size": 96}
        | {"num_hidden_layers": 4, "out_indices": [1, 2, 3, 4], "reshape_hidden_states": False},
        **{"patch_size": 16, "reassemble_hidden_size": 32, "neck_hidden_sizes": [8] * 4},
        **{"fusion_hidden_size": 8, "initializer_range": 0.1, "depth_estimation_type": "metric"},
    ),
    "swinv2": from_config(
        "swinv2", image, image_size=64, embed_dim=16, depths=[2], num_heads=[2], window_size=6
    ),
    "shufflenet": classifier(torchvision.models.shufflenet_v2_x0_5),
    "squeezenet": classifier(torchvision.models.squeezenet1_1),
    "nfnet": from_timm("test_nfnet"),
    "efficientvit": from_timm("efficientvit_b0"),
    "edgenext": from_timm("edgenext_xx_small", depths=(1, 2, 1, 1)),
    "resnest": from_timm("resnest14d", channels=(8, 16, 16, 32)),
    "eva": from_timm("eva02_tiny_patch14_224", img_size=64, patch_size=16, depth=2),
    "tagger": tagger,
    "denoiser": denoiser,
    "spectrogram": from_module(Spectrogram, 1, 512),
    "efficientnet": from_timm("tf_efficientnet_b0"),
    "mobilevit": from_timm("mobilevit_xxs"),
    "recurrent": from_module(Recurrent, 2, 7, 8),
    "detector": from_module(Detector, 1, 3, 32, 32),
    "warp": from_module(Warp, 1, 4, 8, 8),
    "encoder_stack": from_module(encoder_stack, 2, 6, 32),
}


def open_axes(network):
    """The batch, and the length of a text."""
    return {
        name: [0] if x.is_floating_point() else list(range(x.dim()))
        for name, x in network.inputs.items()
    }


def flexible_torchscript(network, path):
    """This opset has no op for a layer norm or a GELU."""
    exports.to_onnx(network, path, False, opset_version=16, dynamic_axes=open_axes(network))


def flexible_dynamo(network, path):
    """This opset has Attention, RMSNormalization and RotaryEmbedding."""
    shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in open_axes(network).values()]
    exports.to_onnx(network, path, True, opset_version=23, dynamic_shapes=(tuple(shapes),))


FORMS = exports.FORMS | {
    export.__name__: ("model.onnx", export) for export in (flexible_torchscript, flexible_dynamo)
}


def export(name, form):
    """The model's path, beside its inputs and outputs. None if the exporter cannot write it."""
    folder, (file, convert) = exports.FOLDER / "tiny" / f"{name}-{form}", FORMS[form]

    def write(scratch):
        torch.manual_seed(0)
        network = NETWORKS[name]()
        exports.save_example(scratch, network)
        try:
            convert(network, scratch / file)
        except Exception:
            (scratch / "failed").write_text(traceback.format_exc())

    if not folder.exists():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exports.publish(folder, write)
    return None if (folder / "failed").exists() else folder / file
