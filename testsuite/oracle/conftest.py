import pytest
import torch

from toolchain import Toolchain


@pytest.fixture
def toolchain(tmp_path):
    return Toolchain(tmp_path)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pytest_unconfigure(config):
    """Ends with the counts, as testsuite/run does."""
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
    )
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")


def hub_folder(name):
    """Downloads the model to the Hugging Face cache, if it is not there."""
    from huggingface_hub import snapshot_download

    files = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.json", "merges.txt"]
    try:
        return snapshot_download(name, allow_patterns=files)
    except OSError as error:
        pytest.skip(f"{name} could not be downloaded: {error}")


@pytest.fixture(scope="session")
def gpt2_folder():
    return hub_folder("openai-community/gpt2")


@pytest.fixture(scope="session")
def smollm2_folder():
    return hub_folder("HuggingFaceTB/SmolLM2-135M-Instruct")
