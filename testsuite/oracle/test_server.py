"""`anelm serve` through OpenAI's own client, and under many clients at once."""

import concurrent.futures
import json
import random
import socket
from pathlib import Path

import openai
import pytest
import torch
import transformers

import tiny_adapters
from serving import Server

ANELM = Path(__file__).resolve().parents[2] / "build/bin/anelm"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def served(smollm2_folder):
    server = Server(smollm2_folder, "--name=smol", "--api-key=key", "--ctx=256", program=ANELM)
    yield server
    server.stop()


@pytest.fixture
def client(served):
    return openai.OpenAI(base_url=served.url, api_key="key", _strict_response_validation=True)


def test_models(client):
    assert [model.id for model in client.models.list()] == ["smol"]
    assert client.models.retrieve("smol").object == "model"


def test_a_chat_is_that_of_transformers(client, smollm2_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2_folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2_folder, dtype=torch.float32)
    prompt = tokenizer.apply_chat_template(
        QUESTION, add_generation_prompt=True, return_tensors="pt"
    )
    result = model.generate(
        **prompt,
        max_new_tokens=30,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    new = result.sequences[0, prompt["input_ids"].shape[1] :]

    answer = client.chat.completions.create(model="smol", messages=QUESTION, logprobs=True)
    (choice,) = answer.choices
    assert choice.message.content == tokenizer.decode(new, skip_special_tokens=True)
    assert choice.finish_reason == "stop"
    assert answer.usage.prompt_tokens == prompt["input_ids"].shape[1]
    assert answer.usage.completion_tokens == len(new)
    theirs = [logits[0].log_softmax(-1)[token].item() for logits, token in zip(result.logits, new)]
    assert [entry.logprob for entry in choice.logprobs.content] == pytest.approx(
        theirs[:-1], abs=0.02
    )


def test_a_streamed_chat(client):
    request = {"model": "smol", "messages": QUESTION, "stop": " Par", "logprobs": True}
    whole = client.chat.completions.create(**request)
    with client.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as stream:
        final = stream.get_final_completion()
    assert final.choices[0].message.content == whole.choices[0].message.content
    assert final.choices[0].message.content == "The capital of France is"
    assert final.choices[0].logprobs.content == whole.choices[0].logprobs.content
    assert final.usage.total_tokens == whole.usage.total_tokens


def test_completions(client, served):
    request = {"model": "smol", "prompt": "1, 2, 3,", "max_tokens": 6, "logprobs": 2}
    (choice,) = client.completions.create(**request).choices
    assert (choice.text, choice.finish_reason) == (" 4, 5,", "length")
    assert choice.logprobs.text_offset == list(range(6))
    # The client's own type has no room for the null that a chunk has as its finish_reason.
    lenient = openai.OpenAI(base_url=served.url, api_key="key")
    chunks = lenient.completions.create(**request, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == choice.text


def test_errors_become_the_clients_exceptions(client):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(model="other", messages=QUESTION)
    with pytest.raises(openai.BadRequestError) as raised:
        client.chat.completions.create(model="smol", messages=QUESTION, n=2)
    assert (raised.value.param, raised.value.code) == ("n", "unsupported_parameter")
    with pytest.raises(openai.BadRequestError) as raised:
        client.completions.create(model="smol", prompt="a b " * 200, stream=True)
    assert raised.value.code == "context_length_exceeded"


def some_request(seed):
    choose = random.Random(seed)
    text = "the cat sat in a hat. " * choose.randrange(16) + str(seed)
    request = {"model": choose.choice("mpq"), "stream": choose.random() < 0.5, "max_tokens": 24}
    request |= {"temperature": choose.choice([0, 1]), "seed": seed, "logprobs": True}
    return request | {"messages": [{"role": "user", "content": text}]}


def choices_of(server, seed):
    status, answer = server.call("/chat/completions", some_request(seed))
    assert status == 200, answer
    return [part["choices"] for part in (answer if isinstance(answer, list) else [answer])]


def misbehave(server, number):
    endless = json.dumps(
        some_request(number) | {"max_tokens": 600, "ignore_eos": True, "stream": True}
    )
    kind = number // 10 % 4
    if kind == 0:
        assert server.call("/chat/completions", endless[:-9])[0] == 400
    elif kind == 1:
        server.send("/chat/completions", endless).close()
    elif kind == 2:
        server.send("/chat/completions", endless).getresponse().close()
    else:
        with socket.create_connection(("127.0.0.1", server.port)) as raw:
            raw.sendall(b"POST /v1/completions HTTP/1.1\r\nContent-Length: 99\r\n\r\n{")


def test_many_clients(tmp_path, monkeypatch):
    """2,000 requests from 16 clients, a tenth of them cut off or malformed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANELM_CACHE", str(tmp_path / "cache"))
    model = tiny_adapters.make_model("m", "llama", max_position_embeddings=1024)
    for seed, name in enumerate("pq"):
        tiny_adapters.save(name, tiny_adapters.matrices(model, 2, seed=seed))
    flags = ["m", "--adapter=p", "--adapter=q", "--template=chatml", "--threads=1"]
    alone = []
    for seed in range(50):
        server = Server(*flags, program=ANELM)
        alone.append(choices_of(server, seed))
        server.stop()

    def one(number):
        if number % 10 == 0:
            misbehave(server, number)
        else:
            seed = random.Random(number).randrange(50)
            assert choices_of(server, seed) == alone[seed]

    server = Server(*flags, program=ANELM)
    sizes = []
    try:
        with concurrent.futures.ThreadPoolExecutor(16) as clients:
            for start in range(0, 2000, 500):
                list(clients.map(one, range(start, start + 500)))
                sizes.append(server.resident_bytes())
    finally:
        server.stop()
    print("resident KiB after each 500:", [size >> 10 for size in sizes])
    assert sizes[-1] < sizes[0] + (2 << 20)
