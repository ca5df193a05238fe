"""What the package uses of anec.h, anert.h and anelm.h, for ctypes. The C compiler holds each
struct and enumerator against the headers, in testsuite/python/headers_test.py."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

ANEC_GRAPH, ANEC_TARGET, ANEC_OPSET, ANEC_ALLOW, ANEC_WEIGHTS, ANEC_WEIGHT_INPUTS = range(6)
ANEC_ROUTE, ANEC_SHAPE, ANEC_SIZES, ANEC_OUTPUT_SUFFIX = range(8, 12)
ANEC_COMPRESS, ANEC_CALIBRATE = 12, 13
ANEC_DOT, ANEC_COST_REPORT = 3, 4
ANEC_RULES = 1
ANERT_F16, ANERT_F32, ANERT_I32, ANERT_BOOL = range(4)
ANERT_INPUT, ANERT_OUTPUT = range(2)
ANERT_MAX_RANK = 6

STRUCTS: dict[str, Any] = {}


def struct(name: str, /, **fields: Any) -> Any:
    STRUCTS[name] = type(name, (Structure,), {"_fields_": list(fields.items())})
    return STRUCTS[name]


def alike(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


handle, text, texts = c_void_p, c_char_p, POINTER(c_char_p)
ids = POINTER(c_int32)
Warn = CFUNCTYPE(None, c_void_p, text)

# anec.h

Diagnostic = struct(
    "anec_diagnostic",
    severity=c_int,
    path=text,
    line=c_uint,
    column=c_uint,
    message=text,
    text=text,
)
Handler = CFUNCTYPE(None, c_void_p, POINTER(Diagnostic))

# Each function's result, and then its parameters.
ANEC: dict[str, tuple[Any, ...]] = {
    "anec_version": (text,),
    "anec_create": (handle, Handler, c_void_p),
    "anec_destroy": (None, handle),
    "anec_set": (c_bool, handle, c_int, text),
    "anec_define": (c_bool, handle, text, text),
    "anec_load_file": (handle, handle, text),
    "anec_unload": (None, handle),
    "anec_run_passes": (c_bool, handle, c_void_p, c_void_p),
    "anec_write": (c_bool, handle, text),
    "anec_print": (text, handle, c_int),
    "anec_compile_file": (c_bool, handle, text, text),
    "anec_check_file": (c_bool, handle, text, c_int),
}

# anert.h

Message = struct("anert_error", message=c_char * 2048)
Dims = c_int64 * ANERT_MAX_RANK
Type = struct("anert_type", dtype=c_int, rank=c_int, dims=Dims)
Shape = struct("anert_shape", name=text, rank=c_int, dims=Dims)
Tensor = struct("anert_tensor", name=text, type=Type, needs_f16_range=c_bool, is_state=c_bool)
DeviceOptions = struct(
    "anert_device_options",
    **alike(text, "backend route"),
    **alike(c_int, "threads max_programs"),
    **alike(c_bool, "no_reuse exact"),
    warn=Warn,
    user=c_void_p,
    reserved=c_uint64 * 8,
)
Weights = struct("anert_weights", path=text, tensors=c_void_p, count=c_size_t)
ModelOptions = struct(
    "anert_model_options",
    weights=Weights,
    target=text,
    allow=texts,
    allow_count=c_size_t,
    check_weights=c_bool,
    shapes=POINTER(Shape),
    shape_count=c_size_t,
    reserved=c_uint64 * 5,
)
ModelInfo = struct(
    "anert_model_info",
    has_manifest=c_bool,
    **alike(c_size_t, "kernels host_programs"),
    **alike(text, "backend route description"),
    **alike(c_size_t, "engine_ops cpu_ops unplaced_ops"),
    reserved=c_uint64 * 2,
)
Value = struct(
    "anert_value",
    **alike(text, "function name op file"),
    **alike(c_uint32, "line column"),
    type=Type,
    data=POINTER(c_float),
)
Observer = CFUNCTYPE(None, c_void_p, POINTER(Value))
err = POINTER(Message)

ANERT: dict[str, tuple[Any, ...]] = {
    "anert_opset": (text,),
    "anert_device_open": (c_int, POINTER(DeviceOptions), POINTER(handle), err),
    "anert_device_close": (None, handle),
    "anert_model_load": (c_int, handle, text, POINTER(ModelOptions), POINTER(handle), err),
    "anert_model_destroy": (None, handle),
    "anert_model_get_info": (ModelInfo, handle),
    "anert_model_count": (c_size_t, handle, c_int),
    "anert_model_tensor": (POINTER(Tensor), handle, c_int, c_size_t),
    "anert_model_fit": (c_int, handle, POINTER(Shape), c_size_t, err),
    "anert_model_write": (c_int, handle, text, c_int, c_void_p, c_size_t, err),
    "anert_model_read": (c_int, handle, text, c_int, c_void_p, c_size_t, err),
    "anert_model_run": (c_int, handle, err),
    "anert_model_reset": (c_int, handle, err),
    "anert_model_observe": (None, handle, Observer, c_void_p),
}

# anelm.h, whose errors are like those of anert.h

LmOptions = struct(
    "anelm_options",
    **alike(text, "backend prefill_backend route"),
    threads=c_int,
    context=c_int64,
    no_cache=c_bool,
    chat_template=text,
    adapters=texts,
    adapter_count=c_size_t,
    adapter_scale=c_double,
    max_rank=c_int64,
    warn=Warn,
    **alike(c_void_p, "progress user"),
    compress=texts,
    compress_count=c_size_t,
    calibration=text,
    reserved=c_uint64 * 5,
)
Sampling = struct(
    "anelm_sampling",
    temperature=c_double,
    top_k=c_int64,
    **alike(c_double, "top_p min_p repeat_penalty"),
    repeat_window=c_int64,
    **alike(c_double, "presence_penalty frequency_penalty"),
    seed=c_int64,
    reserved=c_uint64 * 4,
)
LmDevice = struct("anelm_device", **alike(text, "backend description reason"))
LmInfo = struct(
    "anelm_info",
    **alike(text, "folder family"),
    **alike(c_int64, "vocabulary context context_limit"),
    has_chat_template=c_bool,
    suggested=POINTER(Sampling),
    **alike(POINTER(LmDevice), "prefill decode"),
)
Prompt = struct(
    "anelm_prompt",
    text=text,
    text_bytes=c_size_t,
    no_special=c_bool,
    tokens=ids,
    token_count=c_size_t,
    messages=c_void_p,
    message_count=c_size_t,
    **alike(text, "messages_json tools_json variables_json"),
    reserved=c_uint64 * 4,
)
Piece = struct("anelm_piece", text=c_void_p, text_bytes=c_size_t)
Callback = CFUNCTYPE(c_bool, c_void_p, POINTER(Piece))
Request = struct(
    "anelm_request",
    prompt=Prompt,
    sampling=Sampling,
    adapter=text,
    max_tokens=c_int64,
    stops=texts,
    stop_count=c_size_t,
    **alike(c_bool, "ignore_eos logprobs"),
    top_logprobs=c_int,
    reuse_all=c_bool,
    callback=Callback,
    user=c_void_p,
    reserved=c_uint64 * 8,
)
Reply = struct(
    "anelm_reply",
    text=c_void_p,
    text_bytes=c_size_t,
    finish=c_int,
    **alike(ids, "prompt_tokens tokens"),
    **alike(c_size_t, "prompt_token_count token_count"),
    seed=c_int64,
)

ANELM: dict[str, tuple[Any, ...]] = {
    "anelm_default_options": (LmOptions,),
    "anelm_open": (c_int, text, POINTER(LmOptions), POINTER(handle), err),
    "anelm_close": (None, handle),
    "anelm_load": (c_int, handle, err),
    "anelm_get_info": (POINTER(LmInfo), handle),
    "anelm_tokenize": (c_int, handle, POINTER(Prompt), POINTER(ids), POINTER(c_size_t), err),
    "anelm_detokenize": (c_int, handle, ids, c_size_t, POINTER(c_void_p), POINTER(c_size_t), err),
    "anelm_default_request": (Request,),
    "anelm_generate": (c_int, handle, POINTER(Request), POINTER(POINTER(Reply)), err),
    "anelm_score": (c_int, handle, text, ids, c_size_t, POINTER(c_double), err),
}
