"""What each form of compression costs SmolLM2-135M, on text that calibration has not seen."""

from pydoc_data.topics import topics

from conftest import hub_folder

TEXT = "\n".join(topics[name] for name in ["assignment", "execmodel"])[:16000]
BOUNDS = {"int8": 0.01, "lut6": 0.025, "lut4": 0.15}
Q4_0_BYTES = 89_941_248  # Of the weights in llama.cpp's file.


def test_perplexity_and_bytes(toolchain):
    folder = hub_folder("HuggingFaceTB/SmolLM2-135M")

    def score(form):
        flags = ["--ctx", 512, "--compress", form]
        return toolchain.anelm("perplexity", folder, "-", *flags, stdin=TEXT)[0]

    exact = score("none")["perplexity"]
    for form, bound in BOUNDS.items():
        result = score(form)
        rise = result["perplexity"] / exact - 1
        print(f"{form}: {rise:.2%} over {exact:.3f}, in {result['weight_bytes'] / 1e6:.1f} MB")
        assert rise <= bound
    assert result["weight_bytes"] <= Q4_0_BYTES
