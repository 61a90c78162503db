"""weft: neural networks that train fast, on the CPU and on GPUs."""

from math import e as e, inf as inf, nan as nan, pi as pi

from . import _core, _process

_process.announce_cuda_libraries()  # before anything starts a device
_process.offer_lapack()
_process.pickle_functions_by_name()

from . import (
    _from_torch,
    _habits,
    _other_libraries,
    _signatures,
    cache as cache,
    data as data,
    distributed as distributed,
    fft as fft,
    linalg as linalg,
    memory as memory,
    nn as nn,
    optim as optim,
    random as random,
)
from ._compile import Compiled as Compiled, compile as compile
from ._convert import asarray as asarray, from_dlpack as from_dlpack
from ._core import (
    DType as DType,
    Formula as Formula,
    Gradients as Gradients,
    History as History,
    Prediction as Prediction,
    Predictor as Predictor,
    Tensor as Tensor,
    Variable as Variable,
    current_math_mode as current_math_mode,
    current_precision as current_precision,
    default_device as default_device,
    default_dtype as default_dtype,
    devices as devices,
    einsum as einsum,
    formula as formula,
    load as load,
    save as save,
    set_default_device as set_default_device,
    set_default_dtype as set_default_dtype,
    set_math_mode as set_math_mode,
    synchronize as synchronize,
    weighted as weighted,
)
from ._core.ops import *
from ._derivatives import (
    custom_gradient as custom_gradient,
    custom_jvp as custom_jvp,
    grad as grad,
    hessian as hessian,
    jacobian as jacobian,
    jvp as jvp,
    recompute as recompute,
    stop_gradient as stop_gradient,
    value_and_grad as value_and_grad,
    vjp as vjp,
)
from ._from_torch import from_torch as from_torch
from ._inspection import __array_namespace_info__ as __array_namespace_info__
from ._loops import (
    associative_scan as associative_scan,
    cond as cond,
    scan as scan,
    vmap as vmap,
    while_loop as while_loop,
)
from ._numerics import math_mode as math_mode, precision as precision
from ._onnx import OnnxModule as OnnxModule, OnnxPort as OnnxPort, export as export, from_onnx as from_onnx
from ._profile import (
    KernelProfile as KernelProfile,
    Profile as Profile,
    detect_nan as detect_nan,
    profile as profile,
)
from ._sets import (
    top_k as top_k,
    unique_all as unique_all,
    unique_counts as unique_counts,
    unique_inverse as unique_inverse,
)
from ._trainer import Trainer as Trainer
from ._tree import tree_map as tree_map

__version__: str = _core.version
__array_api_version__ = "2024.12"

newaxis = None

bool = DType.bool
uint8 = DType.uint8
uint16 = DType.uint16
uint32 = DType.uint32
uint64 = DType.uint64
int8 = DType.int8
int16 = DType.int16
int32 = DType.int32
int64 = DType.int64
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
complex64 = DType.complex64
complex128 = DType.complex128

_from_torch.let_torch_copy_tensors()
_habits.advise_on_missing_names()
_signatures.add_signatures()
_other_libraries.serve_numpy()
_other_libraries.serve_einops()
