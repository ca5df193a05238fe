# RUN: rm -rf %t && mkdir %t && %python %s %examples/gpt2_block.gir %t cpu %backend
"""A small block with GPT-2's tensor names and layout, against the formulas."""

import math
import subprocess
import sys

from tensors import Tensor, assert_close, load_npy, normal, save_npy, save_safetensors

D, H, S, LAYER = 16, 2, 5, 3
SHAPES = {
    "ln_1": [D],
    "attn.c_attn": [D, 3 * D],
    "attn.c_proj": [D, D],
    "ln_2": [D],
    "mlp.c_fc": [D, 4 * D],
    "mlp.c_proj": [4 * D, D],
}
WEIGHTS = {}
for seed, (name, shape) in enumerate(SHAPES.items()):
    scale = 1 if len(shape) == 1 else shape[0] ** -0.5
    WEIGHTS[f"h.{LAYER}.{name}.weight"] = normal("f32", shape, seed, scale)
    WEIGHTS[f"h.{LAYER}.{name}.bias"] = normal("f32", shape[-1:], 100 + seed, 0.2)


def parameters(name):
    return (WEIGHTS[f"h.{LAYER}.{name}.{part}"].values for part in ("weight", "bias"))


def dot(a, b):
    return sum(p * q for p, q in zip(a, b))


def add(a, b):
    return [p + q for p, q in zip(a, b)]


def norm(token, name):
    centred = [value - sum(token) / D for value in token]
    deviation = math.sqrt(dot(centred, centred) / D + 1e-5)
    return [
        value / deviation * gain + bias for value, gain, bias in zip(centred, *parameters(name))
    ]


def dense(token, name):
    matrix, bias = parameters(name)
    return add([dot(token, matrix[column :: len(bias)]) for column in range(len(bias))], bias)


def gelu(x):
    return 0.5 * x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def attend(seen):
    """For the last of the tokens seen, each a list of its queries, keys and values."""
    size = D // H
    mixed = []
    for start in range(0, D, size):
        query = seen[-1][start : start + size]
        shares = [math.exp(dot(query, token[D + start :]) / math.sqrt(size)) for token in seen]
        for channel in range(2 * D + start, 2 * D + start + size):
            mixed.append(dot(shares, [token[channel] for token in seen]) / sum(shares))
    return mixed


def block(tokens):
    qkv = [dense(norm(token, "ln_1"), "attn.c_attn") for token in tokens]
    for position, token in enumerate(tokens):
        middle = add(token, dense(attend(qkv[: position + 1]), "attn.c_proj"))
        hidden = [gelu(value) for value in dense(norm(middle, "ln_2"), "mlp.c_fc")]
        yield add(middle, dense(hidden, "mlp.c_proj"))


def main(source, folder, *backends):
    x = normal("f16", [1, D, 1, S])
    y = block([x.values[position::S] for position in range(S)])
    expected = Tensor("f32", x.shape, [value for channel in zip(*y) for value in channel])
    save_npy(f"{folder}/x.npy", x)
    save_safetensors(f"{folder}/model.safetensors", WEIGHTS)

    model = f"{folder}/model.mil"
    params = ["-D", f"D={D}", "-D", f"H={H}", "-D", f"S={S}", "-D", f"LAYER={LAYER}"]
    weights = ["--weights", f"{folder}/model.safetensors"]
    subprocess.run(["anec", source, *params, *weights, "-o", model], check=True)
    for backend in backends:
        files = ["--input", f"x={folder}/x.npy", "--output-dir", f"{folder}/{backend}"]
        subprocess.run(["anert", "run", model, "--backend", backend, *files], check=True)
        assert_close(load_npy(f"{folder}/{backend}/y.npy"), expected, atol=0.02)


main(*sys.argv[1:])
