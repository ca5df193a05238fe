"""Makes each fuzz target's seeds and dictionary from the project's files. Needs the programs."""

import json
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx_cases
import packages
import template_cases
import tiny_models

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SEPARATOR = b"\n%%%%\n"
MAX_BYTES = 16384
PADDING = b" " * 24  # Lets a header grow within its stated length.

# A dictionary is the short string literals of the parser's own source.
PARSERS = {
    "gir": ["compiler/frontend/gir/*.*", "ir/ops.def", "ir/op.c"],
    "mil": ["ir/mil/ops.def", "ir/mil/tree.c", "ir/mil/text/*", "ir/mil/import/*"],
    "blob": [],
    "manifest": ["ir/manifest/*", "ir/format/json.c", "ir/ops.def", "ir/op.c"],
    "safetensors": ["ir/format/safetensors.c"],
    "npy": ["ir/format/npy.c"],
    "tokenizer": ["tools/lm/tokenizer/*"],
    "checkpoint": ["tools/anelm/train/s*.c", "tools/lm/model/*.c"],
    "template": ["tools/lm/jinja/*.c"],
    "onnx": ["compiler/frontend/onnx/*.c", "compiler/frontend/onnx/ops/*.c"],
    "package": ["ir/mil/ops.def", "ir/mil/package/*.c"],
}

# Between them: every kind of step, port and blob file, and a derivation.
MODELS = [
    "graph main(x: f16[1, 2, 1, 4]) { return y = conv(x, weight(W, f16[3, 2], init=ones)) }",
    "graph main(x: f32[2, 3], z: f32[2, 1]) { return y = concat(relu(x), z, axis=1), x }",
    "graph main(i: i32[2]) { return y = tanh(gather(weight(W, f16[4, 3], init=ones), i)) }",
    "graph main(x: f16[2, 3]) { a, b = split(x, axis=1, sizes=[1, 2])\n"
    "  kernel k { c = exp(a) }\n host h { d = b * c }\n return d }",
    "graph main(x: f16[4, 3]) { weights { w = weight(W, f16[3, 2], init=normal(1))\n"
    "  v = pad(transpose(w) * const([1, 2, 3], f16[3]), pad=[1, 1, 0, 0]) }\n"
    "  return y = x + v, v }",
]
STATEFUL = """param S = 1
graph main(x: f16[S, 2]) { s = input("s", f16[2], state=true)
  output "s" = s + 1
  return y = x * s * weight(W, f16[2], init=ones) }"""


def test_cases(suffix: str) -> Iterator[bytes]:
    """The tests and examples, split where --split-input-file would, and without their checks."""
    for folder in ("testsuite", "examples"):
        for path in sorted((ROOT / folder).rglob(f"*{suffix}")):
            for case in path.read_bytes().split(b"// -----"):
                yield re.sub(rb"(?m)^\s*//.*\n|\s+// .*", b"", case)


def compile_model(source: bytes, *flags: str) -> list[bytes]:
    """The manifest, the MIL and the blob files, which are renamed 0.bin and so on; or nothing."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = ["anec", "-", "-o", str(folder / "model.mil"), *flags]
        if subprocess.run(command, input=source, capture_output=True, check=False).returncode:
            return []
        parts = [(folder / file).read_bytes() for file in ("model.json", "model.mil")]
        for index, blob in enumerate(sorted(folder.glob("weights/*"))):
            parts[:2] = [part.replace(blob.name.encode(), b"%d.bin" % index) for part in parts[:2]]
            parts.append(blob.read_bytes())
        return parts


def gir() -> Iterator[bytes]:
    library = re.sub(rb"//.*", b"", (ROOT / "compiler/frontend/gir/library/nn.gir").read_bytes())
    for case in test_cases(".gir"):
        yield case + SEPARATOR + library if b'"nn.gir"' in case else case


def mil() -> Iterator[bytes]:
    yield from test_cases(".mil")
    every_op = (ROOT / "testsuite/language/Inputs/every-op.gir").read_bytes()
    for source in (every_op, *(model.replace("W", '"w"').encode() for model in MODELS)):
        for opset in ("ios16", "ios18"):
            yield SEPARATOR.join(compile_model(source, "--opset", opset)[1:3])


def manifest() -> Iterator[bytes]:
    for model in MODELS:
        for flags in ([], ["--weight-inputs", "*"]) if "W" in model else ([],):
            parts = compile_model(model.replace("W", '"w"').encode(), *flags)
            assert parts, f"anec refuses {model}"
            yield SEPARATOR.join(parts)
    yield SEPARATOR.join(compile_model(STATEFUL.replace("W", '"w"').encode(), "--sizes", "S=1,2"))


def blob() -> Iterator[bytes]:
    for code in range(1, 18):
        image = struct.pack("<II56x", 2, 2)
        for dtype in (1, code):
            image += struct.pack("<IIQQ40x", 0xDEADBEEF, dtype, 8, len(image) + 64) + bytes(64)
        yield image


def safetensors() -> Iterator[bytes]:
    index = json.dumps({"weight_map": {"model.w": "shard.safetensors"}}).encode()
    for dtype in ("F16", "BF16", "F32", "F64", "I32", "I64", "U8", "F8_E4M3"):
        size = 6 * int(re.findall(r"\d+", dtype)[0]) // 8
        entry = {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, size]}
        header = json.dumps({"__metadata__": {"format": "pt"}, "model.w": entry}).encode()
        header += PADDING
        file = struct.pack("<Q", len(header)) + header + b" " * size
        yield from (file, index + SEPARATOR + file)


def npy() -> Iterator[bytes]:
    for descr in ("<f2", ">f4", "<f8", "<i4", ">i8", "|u1", "|b1"):
        for version, shape, fortran in ((1, (2, 3), False), (2, (1, 3, 2), True), (3, (), False)):
            header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode()
            header += PADDING
            length = struct.pack("<H" if version == 1 else "<I", len(header) + 1)
            data = bytes(int(descr[2]) * (6 if shape else 1))
            yield b"\x93NUMPY" + bytes([version, 0]) + length + header + b"\n" + data


def tokenizer() -> Iterator[bytes]:
    def step(kind: str, **fields: object) -> dict[str, object]:
        return {"type": kind, **fields}

    tokens = [
        "<unk>",
        "<s>",
        "a",
        "b",
        "ab",
        "Ġ",
        "Ġa",
        "▁",
        "▁a",
        "1",
        "Ã",
        "©",
        "<0xC3>",
        "<0xA9>",
    ]
    model = step("BPE", vocab={t: i for i, t in enumerate(tokens)}, unk_token="<unk>")
    model |= {"merges": ["a b", ["Ġ", "a"], "▁ a"], "byte_fallback": True, "fuse_unk": True}
    added = [{"id": 1, "content": "<s>", "special": True, "lstrip": True, "rstrip": False}]
    added += [{"id": 20, "content": "Ba", "normalized": True, "single_word": True}]
    single = [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]
    template = step("TemplateProcessing", single=single, special_tokens={"<s>": {"ids": [1]}})
    space = step("Metaspace", replacement="▁", prepend_scheme="first", split=True)
    split = step("Split", pattern={"Regex": r"(?i:'s)|\p{L}+|\s+(?!\S)"}, behavior="Isolated")
    mark = step("Replace", pattern={"String": " "}, content="▁")
    unmark = step("Replace", pattern={"String": "▁"}, content=" ")
    strip = step("Strip", content=" ", start=1, stop=0, strip_left=True, strip_right=True)
    pipelines = [
        ([], [step("ByteLevel")], [step("ByteLevel")]),
        ([step("NFC")], [split, step("Digits"), step("ByteLevel")], [step("ByteLevel")]),
        (
            [step("Prepend", prepend="▁"), mark],
            [],
            [unmark, step("ByteFallback"), step("Fuse"), strip],
        ),
        ([step("NFKD"), step("Lowercase"), strip], [step("Punctuation"), space], [space]),
    ]
    configs: list[dict[str, object]] = [
        {},
        {"tokenizer_class": "LlamaTokenizer", "legacy": True, "bos_token": {"content": "<s>"}},
        {
            "tokenizer_class": "GPT2Tokenizer",
            "add_prefix_space": False,
            "added_tokens_decoder": {"21": {"content": "<x>", "special": True}},
            "additional_special_tokens": ["café"],
            "split_special_tokens": True,
        },
    ]
    for normalizers, splitters, decoders in pipelines:
        file = {"added_tokens": added, "model": model, "post_processor": template}
        file["normalizer"] = step("Sequence", normalizers=normalizers)
        file["pre_tokenizer"] = step("Sequence", pretokenizers=splitters)
        file["decoder"] = step("Sequence", decoders=decoders)
        text = " ab a  <s>Ba 11, café's e\u0301 İΣ ﬁ 🙂\n"
        for config in configs:
            files = [json.dumps(part, ensure_ascii=False).encode() for part in (file, config)]
            yield SEPARATOR.join([*files, text.encode()])


def checkpoint() -> Iterator[bytes]:
    sizes = {"n_embd": 2, "n_head": 1, "n_layer": 1, "n_positions": 4, "n_inner": 2}
    rotary = {"hidden_size": 2, "intermediate_size": 2, "num_hidden_layers": 1}
    rotary |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    ends = {"vocab_size": 4, "bos_token_id": 0, "eos_token_id": 0}
    for family, settings in (("gpt2", sizes), ("llama", rotary)):
        config = json.dumps(tiny_models.make_config(family, **settings, **ends)).encode()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "config.json").write_bytes(config)
            (folder / "data.bin").write_bytes(bytes(128))
            flags = [
                "--scratch",
                "--data",
                "data.bin",
                "--out",
                "run",
                "--steps",
                "2",
                "--seq",
                "4",
                "--backend",
                "cpu",
            ]
            subprocess.run(
                ["anelm", "train", ".", *flags], cwd=name, capture_output=True, check=True
            )
            file = (folder / "run/checkpoint.anelm").read_bytes()
            log = (folder / "run/log.jsonl").read_bytes()
        end = 16 + struct.unpack_from("<I", file, 12)[0]
        header = re.sub(rb'"/[^"]*"', b'"moved"', file[16:end])
        log = re.sub(rb"\d+\.[\de+-]+", b"1.5", log)  # Times would differ from run to run.
        for first in (header, file):
            yield SEPARATOR.join([first, config, log, file[end + 32 : -32]])


def template() -> Iterator[bytes]:
    for text, _ in template_cases.TEMPLATES + template_cases.ERRORS + template_cases.UNSUPPORTED:
        yield text.encode()


def onnx() -> Iterator[bytes]:
    yield from (contents for contents, _ in onnx_cases.CASES.values())
    yield onnx_cases.NESTED + SEPARATOR + bytes(8)


def package() -> Iterator[bytes]:
    yield packages.classifier()
    pair = packages.tensor_type("fp16", [2])
    branches = [packages.block([packages.op(k, {k: pair}, x="x")], [k]) for k in ("exp", "abs")]
    choice = packages.op("cond", {"y": pair}, branches, pred=packages.value("bool", [], [1]))
    yield packages.model({"x": pair}, [choice], ["y"])
    for source in (*MODELS, STATEFUL):
        with tempfile.TemporaryDirectory(suffix=".mlpackage") as name:
            command = ["anec", "-", "-o", name]
            subprocess.run(
                command, input=source.replace("W", '"w"').encode(), capture_output=True, check=True
            )
            yield SEPARATOR.join(
                Path(name, part).read_bytes() for part in (packages.MODEL, packages.WEIGHTS)
            )


def dictionary(target: str) -> str:
    words = {"null", "true", "false"}
    for pattern in PARSERS[target]:
        for path in ROOT.glob(pattern):
            words.update(re.findall(r'"([^\s"\\%/]{2,24})"', path.read_text()))
    return "".join(f'"{word}"\n' for word in sorted(words) if word.isascii())


def write(target: str, folder: Path) -> None:
    """Fills FOLDER/seeds and FOLDER/dictionary. Earlier findings are seeds too."""
    makers = (
        gir,
        mil,
        blob,
        manifest,
        safetensors,
        npy,
        tokenizer,
        checkpoint,
        template,
        onnx,
        package,
    )
    made = next(maker for maker in makers if maker.__name__ == target)()
    seeds = [seed for seed in dict.fromkeys(made) if 0 < len(seed) <= MAX_BYTES]
    seeds += [path.read_bytes() for path in sorted(HERE.glob(f"Inputs/{target}-*"))]
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    for old in (folder / "seeds").iterdir():
        old.unlink()
    for index, seed in enumerate(seeds):
        (folder / "seeds" / f"{index:04}").write_bytes(seed)
    (folder / "dictionary").write_text(dictionary(target))
