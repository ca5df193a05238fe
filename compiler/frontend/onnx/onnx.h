/* ONNX as a front end. */
#ifndef COMPILER_FRONTEND_ONNX_ONNX_H
#define COMPILER_FRONTEND_ONNX_ONNX_H

#include "compiler/frontend/frontend.h"

extern const struct frontend frontend_onnx;

#endif
