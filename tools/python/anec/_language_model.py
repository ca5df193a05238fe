"""A Hugging Face language model, through libanelm."""

from __future__ import annotations

import ctypes
import json
import os
import queue
import threading
from collections.abc import Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Union

import numpy as np

import _anec_native

from . import _headers as h
from ._c import Handle, StrPath, decode, encode, libanelm, listed, text_array
from ._session import Array, Device, TensorSpec, convert, to_numpy

if TYPE_CHECKING:
    from typing_extensions import Unpack

Messages = Sequence[Mapping[str, Any]]
Prompt = Union[str, Sequence[int], Array, Messages]

FINISHES = ("end of text", "stop string", "max tokens", "context full", "cancelled")


class Generation(TypedDict, total=False):
    """The keywords of generate(), chat() and stream(). docs/python.md describes them."""

    max_tokens: int | None
    stop: str | Sequence[str] | None
    adapter: str | None
    ignore_eos: bool
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    repeat_window: int
    presence_penalty: float
    frequency_penalty: float
    seed: int | None
    tools: Sequence[Mapping[str, Any]] | None
    variables: Mapping[str, Any] | None


class Reply(str):
    """The new text, with why it ended, its tokens, the prompt's, and the seed that was used."""

    finish: str
    tokens: list[int]
    prompt_tokens: list[int]
    seed: int


def text_at(address: int | None, size_bytes: int) -> str:
    return decode(ctypes.string_at(address, size_bytes)) if address else ""


def token_array(tokens: Any) -> Any:
    array = to_numpy(tokens)
    if array.ndim != 1:
        raise ValueError(f"tokens are one list of ids, not an array of shape {array.shape}")
    ids = convert(array, TensorSpec("tokens", "int32", array.shape)).tolist() if array.size else []
    return (ctypes.c_int32 * len(ids))(*ids)


def json_of(value: object) -> bytes | None:
    return None if value is None else json.dumps(value).encode()


def prompt_of(prompt: Any, options: Mapping[str, Any]) -> Any:
    if isinstance(prompt, Mapping):
        raise TypeError("a prompt is a text, a list of token ids, or a list of messages")
    if not isinstance(prompt, str) and len(prompt) and isinstance(prompt[0], Mapping):
        return h.Prompt(
            messages_json=json_of([dict(message) for message in prompt]),
            tools_json=json_of(options.get("tools")),
            variables_json=json_of(options.get("variables")),
        )
    if options.get("tools") or options.get("variables"):
        raise TypeError("tools and variables are for a list of messages")
    if isinstance(prompt, str):
        return h.Prompt(text=prompt.encode(), text_bytes=len(prompt.encode()))
    tokens = token_array(prompt)
    return h.Prompt(tokens=tokens, token_count=len(tokens))


def request_of(prompt: Prompt, options: Mapping[str, Any]) -> Any:
    """The defaults are those of the anelm command."""
    known = Generation.__annotations__
    for name in options.keys() - known.keys():
        raise TypeError(f"unknown keyword '{name}'; choose from {', '.join(known)}")
    options = {
        name: value for name, value in options.items() if value is not None or name == "max_tokens"
    }
    request = libanelm.anelm_default_request()
    request.prompt = prompt_of(prompt, options)
    if options.keys() & {"top_k", "top_p", "min_p"}:
        request.sampling.temperature = 1
    for name in options:
        if hasattr(request.sampling, name):
            setattr(request.sampling, name, options[name])
    limit = options.get("max_tokens", None if request.prompt.messages_json else 128)
    if limit is not None:
        request.max_tokens = limit
    stops = text_array(listed(options.get("stop")))
    request.stops, request.stop_count = stops, len(stops)
    request.adapter = encode(options.get("adapter"))
    request.ignore_eos = options.get("ignore_eos", False)
    return request


class LanguageModel:
    """Opens a folder or a hub name. The first call that runs the model compiles it, unless anelm's
    cache has it. Threads that share one take turns."""

    def __init__(
        self,
        name: StrPath,
        *,
        backend: str = "auto",
        route: str | None = None,
        threads: int = 0,
        context: int = 0,
        adapters: StrPath | Sequence[StrPath] | None = None,
        chat_template: str | None = None,
        compress: str | Sequence[str] | None = None,
        calibrate: StrPath | None = None,
        cache: bool = True,
    ) -> None:
        self._name, self._handle = name, Handle()
        options = libanelm.anelm_default_options()
        options.backend, options.route, options.threads = encode(backend), encode(route), threads
        options.context, options.no_cache = context, not cache
        options.chat_template, options.warn = encode(chat_template), self._handle.warn
        folders = text_array(listed(adapters))
        options.adapters, options.adapter_count = folders, len(folders)
        rules = text_array(listed(compress))
        options.compress, options.compress_count = rules, len(rules)
        options.calibration = encode(os.path.abspath(calibrate) if calibrate else None)
        _anec_native.offer_hub_client()
        self._handle.own(libanelm.anelm_close)
        with self._handle.use() as model:
            self._handle.call(libanelm.anelm_open, encode(name), options, model)

    def generate(self, prompt: Prompt, **options: Unpack[Generation]) -> Reply:
        """Continues a text or a list of token ids, or answers a list of messages."""
        pieces = self.stream(prompt, **options)
        try:
            while True:
                next(pieces)
        except StopIteration as end:
            reply: Reply = end.value
            return reply

    def chat(
        self, message: str | Messages, *, system: str | None = None, **options: Unpack[Generation]
    ) -> Reply:
        """Answers one message of a user, or a conversation. It remembers none of them."""
        opening: Messages = [] if system is None else [{"role": "system", "content": system}]
        turns = [{"role": "user", "content": message}] if isinstance(message, str) else message
        return self.generate([*opening, *turns], **options)

    def stream(self, prompt: Prompt, **options: Unpack[Generation]) -> Generator[str, None, Reply]:
        """Yields the text of generate() as it comes. Closing the generator cancels the request."""
        return self._stream(request_of(prompt, options))

    def _stream(self, request: Any) -> Generator[str, None, Reply]:
        # The library runs on a thread of its own, so that Ctrl-C is raised here and not within it.
        news: queue.SimpleQueue[str | BaseException] = queue.SimpleQueue()
        cancelled = threading.Event()

        def receive(user: object, piece: Any) -> bool:
            if text := text_at(piece[0].text, piece[0].text_bytes):
                news.put(text)
            return not cancelled.is_set() and (caller.is_alive() or main.is_alive())

        def work() -> None:
            try:
                news.put(self._generate(request))
            except BaseException as failure:
                news.put(failure)

        caller, main = threading.current_thread(), threading.main_thread()
        request.callback = h.Callback(receive)
        threading.Thread(target=work, name="anec.LanguageModel").start()
        try:
            while True:
                item = news.get()
                self._handle.pass_on_warnings()
                if isinstance(item, BaseException):
                    raise item
                if isinstance(item, Reply):
                    return item
                yield item
        finally:
            cancelled.set()

    def _generate(self, request: Any) -> Reply:
        pointer = ctypes.POINTER(h.Reply)()
        with self._handle.hold() as model:
            self._handle.call(libanelm.anelm_generate, model, request, pointer)
            given = pointer.contents
            reply = Reply(text_at(given.text, given.text_bytes))
            reply.finish, reply.seed = FINISHES[given.finish], given.seed
            reply.tokens = given.tokens[: given.token_count]
            reply.prompt_tokens = given.prompt_tokens[: given.prompt_token_count]
        return reply

    def tokenize(self, prompt: Prompt) -> list[int]:
        """The ids that the model would read."""
        tokens, count = h.ids(), ctypes.c_size_t()
        with self._handle.use() as model:
            self._handle.call(libanelm.anelm_tokenize, model, prompt_of(prompt, {}), tokens, count)
            return list(tokens[: count.value])

    def detokenize(self, tokens: Sequence[int] | Array) -> str:
        ids, text, size = token_array(tokens), ctypes.c_void_p(), ctypes.c_size_t()
        with self._handle.use() as model:
            self._handle.call(libanelm.anelm_detokenize, model, ids, len(ids), text, size)
            return text_at(text.value, size.value)

    def score(self, prompt: Prompt, *, adapter: str | None = None) -> Array:
        """The log-probability of each token but the first, after those before it."""
        ids = token_array(self.tokenize(prompt))
        scores = (ctypes.c_double * max(len(ids) - 1, 0))()
        with self._handle.use() as model:
            self._handle.call(libanelm.anelm_score, model, encode(adapter), ids, len(ids), scores)
        array: Array = np.array(scores)
        return array

    @property
    def device(self) -> Device:
        """Where tokens are decoded. Asking compiles and loads the model, if nothing else has."""
        with self._handle.use() as model:
            self._handle.call(libanelm.anelm_load, model)
            device = libanelm.anelm_get_info(model)[0].decode[0]
            return Device(decode(device.backend), decode(device.description))

    def close(self) -> None:
        """Frees the device now, rather than when the model is collected."""
        self._handle.close()

    def __enter__(self) -> LanguageModel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<anec.LanguageModel {self._name}>"
