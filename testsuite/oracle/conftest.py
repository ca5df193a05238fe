import pytest
import torch

from toolchain import Toolchain


@pytest.fixture
def toolchain(tmp_path):
    return Toolchain(tmp_path)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def gpt2_folder():
    """The real openai-community/gpt2, downloaded to the Hugging Face cache if it is not there."""
    from huggingface_hub import snapshot_download

    files = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.json", "merges.txt"]
    try:
        return snapshot_download("openai-community/gpt2", allow_patterns=files)
    except OSError as error:
        pytest.skip(f"openai-community/gpt2 could not be downloaded: {error}")
