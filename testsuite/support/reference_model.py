"""The families in plain Python and double precision, for the configs that tiny_models makes.

It stands in for transformers in `make test`; oracle/test_models.py checks it against transformers.
"""

import cmath
import math
from operator import add, mul


def dot(a, b):
    return sum(map(mul, a, b))


def softmax(scores):
    top = max(scores)
    shares = [math.exp(score - top) for score in scores]
    total = sum(shares)
    return [share / total for share in shares]


def pieces(values, size):
    return [values[at : at + size] for at in range(0, len(values), size)]


class Model:
    def __init__(self, config, weights):
        self.config = config
        self.weights = {
            name: pieces(tensor.values, tensor.shape[1]) if tensor.shape[1:] else tensor.values
            for name, tensor in weights.items()
        }
        self.seen = {}

    def biased(self, y, module):
        bias = self.weights.get(f"{module}.bias")
        return list(map(add, y, bias)) if bias else y

    def project(self, x, module):
        return self.biased([dot(row, x) for row in self.weights[f"{module}.weight"]], module)

    def norm(self, x, module, epsilon, offset=0):
        scale = 1 / math.sqrt(dot(x, x) / len(x) + epsilon)
        gains = [gain + offset for gain in self.weights[f"{module}.weight"]]
        return self.biased([value * scale * gain for value, gain in zip(x, gains)], module)

    def attend(self, layer, queries, keys, values, window=None):
        """Each argument is a list of heads."""
        past = self.seen.setdefault(layer, [])
        past.append((keys, values))
        past = past[-window:] if window else past
        mixed = []
        for head, query in enumerate(queries):
            group = head * len(keys) // len(queries)
            shares = softmax([dot(query, k[group]) / math.sqrt(len(query)) for k, _ in past])
            mixed += [dot(shares, channel) for channel in zip(*(v[group] for _, v in past))]
        return mixed

    def head(self, x, table):
        return [dot(row, x) for row in self.weights.get("lm_head.weight", table)]


class Gpt2(Model):
    def __init__(self, config, weights):
        super().__init__(config, weights)
        for name, rows in self.weights.items():
            if ".c_" in name and name.endswith(".weight"):
                self.weights[name] = list(zip(*rows))

    def layer_norm(self, x, module):
        mean = sum(x) / len(x)
        return self.norm([value - mean for value in x], module, 1e-5)

    def step(self, token, position):
        table = self.weights["transformer.wte.weight"]
        x = list(map(add, table[token], self.weights["transformer.wpe.weight"][position]))
        for i in range(self.config["n_layer"]):
            name = f"transformer.h.{i}"
            h = self.project(self.layer_norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn")
            heads = (pieces(part, len(x) // self.config["n_head"]) for part in pieces(h, len(x)))
            x = list(map(add, x, self.project(self.attend(i, *heads), f"{name}.attn.c_proj")))
            h = self.project(self.layer_norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
            h = list(map(gelu, h))
            x = list(map(add, x, self.project(h, f"{name}.mlp.c_proj")))
        return self.head(self.layer_norm(x, "transformer.ln_f"), table)


def gelu(x):
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def silu(x):
    return x / 2 * (1 + math.tanh(x / 2))


class Rotary(Model):
    """Llama, and the families that differ from it by their config and their weights' names."""

    gain_offset = 0
    activate = staticmethod(silu)

    def window(self, layer):
        return self.config.get("sliding_window")

    def rope(self, layer):
        """The base, and the scaling."""
        return self.config["rope_theta"], self.config.get("rope_scaling", {"factor": 1})

    def turn(self, layer, pair, size, position):
        """What a pair of channels, as a complex number, is multiplied by."""
        base, scaling = self.rope(layer)
        frequency, kept, amplitude = base ** (-2 * pair / size), 0, 1
        original = scaling.get("original_max_position_embeddings", 0) / (2 * math.pi)
        if scaling.get("rope_type") == "llama3":
            low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
            kept = min(max((original * frequency - low) / (high - low), 0), 1)
        if scaling.get("rope_type") == "yarn":
            first = max(math.floor(size / 2 * math.log(original / 32, base)), 0)
            last = math.ceil(size / 2 * math.log(original, base))
            kept = min(max((last - pair) / (last - first), 0), 1)
            amplitude = 1 + math.log(scaling["factor"]) / 10
        return cmath.rect(amplitude, position * frequency * (kept + (1 - kept) / scaling["factor"]))

    def rotate(self, layer, head, position):
        if "no_rope_layers" in self.config and not self.config["no_rope_layers"][layer]:
            return head
        half = len(head) // 2
        turned = [
            complex(head[j], head[j + half]) * self.turn(layer, j, len(head), position)
            for j in range(half)
        ]
        return [z.real for z in turned] + [z.imag for z in turned]

    def rms_norm(self, x, module):
        """Nothing, for a norm that the family lacks."""
        if f"{module}.weight" not in self.weights:
            return x
        return self.norm(x, module, self.config["rms_norm_eps"], self.gain_offset)

    def projections(self, h, block, parts):
        """Their results end to end, whether the family has them apart or as one."""
        for joined in ["".join(parts), "_".join(parts)]:
            if f"{block}.{joined}_proj.weight" in self.weights:
                parts = [joined]
        return [value for part in parts for value in self.project(h, f"{block}.{part}_proj")]

    def attention(self, h, layer, position):
        block, count = f"model.layers.{layer}.self_attn", self.config["num_attention_heads"]
        size = self.config.get("head_dim", len(h) // count)
        heads = pieces(self.projections(h, block, "qkv"), size)
        q, (k, v) = heads[:count], pieces(heads[count:], (len(heads) - count) // 2)
        q = [self.rotate(layer, self.rms_norm(head, f"{block}.q_norm"), position) for head in q]
        k = [self.rotate(layer, self.rms_norm(head, f"{block}.k_norm"), position) for head in k]
        scale = math.sqrt(size / self.config.get("query_pre_attn_scalar", size))
        q = [[value * scale for value in head] for head in q]
        return self.project(self.attend(layer, q, k, v, self.window(layer)), f"{block}.o_proj")

    def feed_forward(self, h, block):
        both = self.projections(h, block, ["gate", "up"])
        h = [self.activate(gate) * up for gate, up in zip(*pieces(both, len(both) // 2))]
        return self.project(h, f"{block}.down_proj")

    def layer(self, x, i, position):
        name = f"model.layers.{i}"
        h = self.attention(self.rms_norm(x, f"{name}.input_layernorm"), i, position)
        x = list(map(add, x, h))
        h = self.feed_forward(self.rms_norm(x, f"{name}.post_attention_layernorm"), f"{name}.mlp")
        return list(map(add, x, h))

    def embed(self, row):
        return row

    def step(self, token, position):
        table = self.weights["model.embed_tokens.weight"]
        x = self.embed(table[token])
        for i in range(self.config["num_hidden_layers"]):
            x = self.layer(x, i, position)
        return self.head(self.rms_norm(x, "model.norm"), table)


class Gemma3(Rotary):
    gain_offset = 1
    activate = staticmethod(gelu)

    def window(self, layer):
        return (
            super().window(layer) if (layer + 1) % self.config["sliding_window_pattern"] else None
        )

    def rope(self, layer):
        local = self.config["rope_local_base_freq"], {"factor": 1}
        return local if self.window(layer) else super().rope(layer)

    def embed(self, row):
        return [value * math.sqrt(len(row)) for value in row]

    def layer(self, x, i, position):
        name = f"model.layers.{i}"
        h = self.attention(self.rms_norm(x, f"{name}.input_layernorm"), i, position)
        x = list(map(add, x, self.rms_norm(h, f"{name}.post_attention_layernorm")))
        h = self.feed_forward(self.rms_norm(x, f"{name}.pre_feedforward_layernorm"), f"{name}.mlp")
        return list(map(add, x, self.rms_norm(h, f"{name}.post_feedforward_layernorm")))


def logits(config, weights, tokens):
    """A row for each token."""
    family = {"gpt2": Gpt2, "gemma3_text": Gemma3}.get(config["model_type"], Rotary)
    model = family(config, weights)
    return [model.step(token, position) for position, token in enumerate(tokens)]
