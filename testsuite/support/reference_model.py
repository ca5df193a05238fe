"""The four families in plain Python and double precision, for the configs that tiny_models makes.

It stands in for transformers in `make test`; oracle/test_models.py checks it against transformers.
"""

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

    def norm(self, x, module, epsilon):
        scale = 1 / math.sqrt(dot(x, x) / len(x) + epsilon)
        gains = self.weights[f"{module}.weight"]
        return self.biased([value * scale * gain for value, gain in zip(x, gains)], module)

    def attend(self, layer, queries, keys, values):
        """Each argument is a list of heads."""
        past = self.seen.setdefault(layer, [])
        past.append((keys, values))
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
            h = [v / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3))) for v in h]
            x = list(map(add, x, self.project(h, f"{name}.mlp.c_proj")))
        return self.head(self.layer_norm(x, "transformer.ln_f"), table)


class Rotary(Model):
    def frequency(self, pair, size):
        frequency = self.config["rope_theta"] ** (-2 * pair / size)
        scaling = self.config.get("rope_scaling", {"factor": 1})
        kept = 0
        if scaling.get("rope_type") == "llama3":
            turns = scaling["original_max_position_embeddings"] * frequency / (2 * math.pi)
            low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
            kept = min(max((turns - low) / (high - low), 0), 1)
        return frequency * (kept + (1 - kept) / scaling["factor"])

    def rotate(self, head, position):
        half = len(head) // 2
        angles = (position * self.frequency(j, len(head)) for j in range(half))
        turned = [
            complex(head[j], head[j + half]) * complex(math.cos(angle), math.sin(angle))
            for j, angle in enumerate(angles)
        ]
        return [z.real for z in turned] + [z.imag for z in turned]

    def rms_norm(self, x, module):
        return self.norm(x, module, self.config["rms_norm_eps"])

    def heads(self, h, module, position=None):
        size = self.config.get("head_dim", len(h) // self.config["num_attention_heads"])
        heads = pieces(self.project(h, f"{module}_proj"), size)
        if f"{module}_norm.weight" in self.weights:
            heads = [self.rms_norm(head, f"{module}_norm") for head in heads]
        return heads if position is None else [self.rotate(head, position) for head in heads]

    def step(self, token, position):
        table = self.weights["model.embed_tokens.weight"]
        x = table[token]
        for i in range(self.config["num_hidden_layers"]):
            name = f"model.layers.{i}"
            h = self.rms_norm(x, f"{name}.input_layernorm")
            q, k = (self.heads(h, f"{name}.self_attn.{part}", position) for part in "qk")
            h = self.attend(i, q, k, self.heads(h, f"{name}.self_attn.v"))
            x = list(map(add, x, self.project(h, f"{name}.self_attn.o_proj")))
            h = self.rms_norm(x, f"{name}.post_attention_layernorm")
            gates, ups = (self.project(h, f"{name}.mlp.{part}_proj") for part in ["gate", "up"])
            h = [gate / 2 * (1 + math.tanh(gate / 2)) * up for gate, up in zip(gates, ups)]
            x = list(map(add, x, self.project(h, f"{name}.mlp.down_proj")))
        return self.head(self.rms_norm(x, "model.norm"), table)


def logits(config, weights, tokens):
    """A row for each token."""
    model = (Gpt2 if config["model_type"] == "gpt2" else Rotary)(config, weights)
    return [model.step(token, position) for position, token in enumerate(tokens)]
