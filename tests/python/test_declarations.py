"""weft declares the libraries that it opens by hand. The compiler compares that with their own headers."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from nvidia_files import folder_with

ROOT = Path(__file__).parents[2]
SYSTEM = [Path("/usr/include"), Path("/opt/homebrew/include"), Path("/usr/local/include")]
RUNTIME = ("cuda_runtime_api.h", "crt/host_defines.h")


def source(name):
    return re.sub(r"//.*", "", (ROOT / "src" / name).read_text())


def functions(name, owner, wide_handles=False):
    """A claim for each function that the file binds."""
    pattern = r'(\w+)(?:\)\([\w, ]*\))? =\s+(?:bind|find<[^>]+>)\("((?!omp_)\w+)"\)'
    bound, wide = re.findall(pattern, source(name)), str(wide_handles).lower()
    assert len(bound) >= source(name).count('bind("') > 0
    return [f"same_abi<decltype({owner}::{ours}), decltype({theirs}), {wide}>" for ours, theirs in bound]


def paired(names):
    words = names.split()
    return dict(zip(words[::2], words[1::2], strict=True))


def constants(text, names):
    """A claim for each named number in the text. `names` pairs every one of ours with theirs."""
    theirs = paired(names)
    lists = " ".join(re.findall(r"constexpr (?:int|unsigned|uint32_t) [^;(]*;", text))
    ours = re.findall(r"(\w+) = (\d+)[,;]", lists)
    assert {name for name, _ in ours} == set(theirs)
    return [f"{theirs[name]} == {value}" for name, value in ours if theirs[name] != "-"]


def members(ours, theirs, names):
    offsets = [f"offsetof({ours}, {a}) == offsetof({theirs}, {b})" for a, b in paired(names).items()]
    return [f"sizeof({ours}) == sizeof({theirs})", *offsets]


def errors(folders, headers, claims):
    lines = [f'#include "{header}"' for header in [*headers, "declarations/same_abi.hpp"]]
    lines += ["using namespace weft;", "using weft::testing::same_abi;"]
    lines += [f'static_assert({claim}, "{claim}");' for claim in claims]
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-w", "-x", "c++", "-"]
    command += [f"-I{folder}" for folder in (ROOT / "include", ROOT / "src", ROOT / "tests", *folders)]
    command += [f"-idirafter{folder}" for folder in SYSTEM]
    result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    return result.stderr if result.returncode != 0 else ""


def nvidia(*headers):
    folders = [folder_with(header) for header in headers]
    if None in folders:
        pytest.skip(f"one of {headers} is not installed")
    return folders


def test_the_driver():
    file = "backends/cuda/driver/driver.hpp"
    claims = functions(file, "cuda::Driver")
    claims += ["same_abi<decltype(cuda::Driver::add_edges), decltype(cuGraphAddDependencies_v2), false>"]
    claims += constants(
        source(file) + source("distributed/cuda_bucket.cpp"),
        """out_of_memory CUDA_ERROR_OUT_OF_MEMORY  not_initialized CUDA_ERROR_NOT_INITIALIZED
        no_device CUDA_ERROR_NO_DEVICE  not_ready CUDA_ERROR_NOT_READY
        multiprocessor_count CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
        l2_cache_size CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
        capability_major CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        capability_minor CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
        float64_slowdown CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO
        shared_bytes_opt_in CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        pci_domain CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID  pci_bus CU_DEVICE_ATTRIBUTE_PCI_BUS_ID
        pci_device CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID
        max_dynamic_shared_bytes CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        large_clusters CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
        non_blocking_stream CU_STREAM_NON_BLOCKING  event_without_timing CU_EVENT_DISABLE_TIMING
        relaxed_capture CU_STREAM_CAPTURE_MODE_RELAXED  portable_cluster -
        map_of_uint16 CU_TENSOR_MAP_DATA_TYPE_UINT16  swizzle_of_128 CU_TENSOR_MAP_SWIZZLE_128B
        promotion_to_128 CU_TENSOR_MAP_L2_PROMOTION_L2_128B""",
    )
    shape = "grid gridDimX  block blockDimX  shared_bytes sharedMemBytes "
    node = "kernel func  parameters kernelParams  extra extra  library_kernel kern  context ctx"
    launch = "stream hStream  attributes attrs  attribute_count numAttrs"
    claims += members("cuda::cu::KernelNode", "CUDA_KERNEL_NODE_PARAMS_v2", shape + node)
    claims += members("cuda::cu::LaunchShape", "CUlaunchConfig", shape + launch)
    claims += members("cuda::cu::Edge", "CUgraphEdgeData", "from_port from_port  to_port to_port  type type")
    claims += [
        "cuda::cu::programmatic_edge.from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC",
        "cuda::cu::programmatic_edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC",
    ]
    assert errors(nvidia("cuda.h"), [file, "cuda.h"], claims) == ""


def test_a_wrong_declaration_is_noticed():
    pairs = paired("allocate cuMemFree_v2  device_memory cuDeviceGet  device_at cuDeviceTotalMem_v2")
    claims = [f"same_abi<decltype(cuda::Driver::{a}), decltype({b}), false>" for a, b in pairs.items()]
    text = errors(nvidia("cuda.h"), ["backends/cuda/driver/driver.hpp", "cuda.h"], claims)
    assert len(re.findall("error: static.assert", text)) == len(claims)


def test_nvrtc():
    file = "backends/cuda/driver/nvrtc.cpp"
    assert errors(nvidia("nvrtc.h"), [file, "nvrtc.h"], functions(file, "cuda::Nvrtc")) == ""


def test_cublaslt():
    file = "backends/cuda/cublas/cublaslt.hpp"
    claims = functions(file, "cuda::CublasLt") + constants(
        source(file),
        """real32 CUDA_R_32F  real64 CUDA_R_64F  real16 CUDA_R_16F  real_brain16 CUDA_R_16BF
        compute32 CUBLAS_COMPUTE_32F  compute64 CUBLAS_COMPUTE_64F  compute_tf32 CUBLAS_COMPUTE_32F_FAST_TF32
        transpose_left CUBLASLT_MATMUL_DESC_TRANSA  transpose_right CUBLASLT_MATMUL_DESC_TRANSB
        batch_count CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT
        batch_stride CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET
        max_workspace_bytes CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
        reduction_schemes CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK
        left_alignment CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES
        right_alignment CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES
        addend_alignment CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES
        out_alignment CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES
        reduce_in_compute_type CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE  epilogue CUBLASLT_MATMUL_DESC_EPILOGUE
        bias_pointer CUBLASLT_MATMUL_DESC_BIAS_POINTER  add_bias CUBLASLT_EPILOGUE_BIAS""",
    )
    heuristic = "algorithm algo  workspace_bytes workspaceSize  status state  waves wavesCount"
    claims += members("cuda::lt::Heuristic", "cublasLtMatmulHeuristicResult_t", heuristic)
    assert errors(nvidia("cublasLt.h", *RUNTIME), [file, "cublasLt.h"], claims) == ""


def test_cusolver():
    file = "backends/cuda/cusolver/api.hpp"
    claims = functions(file, "cuda::Cusolver") + constants(
        source(file),
        """lower CUBLAS_FILL_MODE_LOWER  upper CUBLAS_FILL_MODE_UPPER  on_the_left CUBLAS_SIDE_LEFT
        as_it_is CUBLAS_OP_N  adjoint CUBLAS_OP_C  own_diagonal CUBLAS_DIAG_NON_UNIT
        unit_diagonal CUBLAS_DIAG_UNIT  values_only CUSOLVER_EIG_MODE_NOVECTOR
        with_vectors CUSOLVER_EIG_MODE_VECTOR""",
    )
    typed = re.findall(r'(\w+) =\s+typed\("(\S+)"(?:,\s+"(\S+)")?\)', source(file))
    assert len(typed) == source(file).count('typed("')
    for ours, real, complex_name in typed:
        for letter, name in zip("SDCZ", [real] * 2 + [complex_name or real] * 2, strict=True):
            theirs = name.replace("?", letter)
            claims.append(f"same_abi<decltype(cuda::Cusolver::{ours}), decltype({theirs}), false>")
    assert errors(nvidia("cusolverDn.h", "cublas_v2.h", *RUNTIME), [file, "cusolverDn.h"], claims) == ""


def test_cufft():
    file = "backends/cuda/cufft/api.hpp"
    claims = functions(file, "cuda::Cufft") + constants(
        source(file),
        """from_real32 CUFFT_R2C  to_real32 CUFFT_C2R  complex32 CUFFT_C2C  from_real64 CUFFT_D2Z
        to_real64 CUFFT_Z2D  complex64 CUFFT_Z2Z  backward CUFFT_INVERSE""",
    )
    claims += ["CUFFT_FORWARD == -CUFFT_INVERSE"]
    assert errors(nvidia("cufftXt.h", *RUNTIME), [file, "cufftXt.h"], claims) == ""


def test_cudnn():
    files = ["backends/cuda/cudnn/api.hpp", "backends/cuda/cudnn/recurrent_api.hpp"]
    claims = functions(files[0], "cuda::Cudnn") + functions(files[1], "cuda::dnn::RnnFunctions")
    named = re.findall(r"(\w+) = (\d+)", source(files[0]) + source(files[1]))
    assert len(named) > 100
    claims += [f"CUDNN_{name.upper()} == {value}" for name, value in named]
    assert errors(nvidia("cudnn.h", *RUNTIME), [*files, "cudnn.h"], claims) == ""


def test_nccl():
    file = "distributed/nccl.cpp"
    claims = [*functions(file, "cuda::Nccl"), "sizeof(cuda::NcclId) == sizeof(ncclUniqueId)"]
    claims += constants(source(file), "float32 ncclFloat32  float64 ncclFloat64  sum ncclSum")
    assert errors(nvidia("nccl.h", *RUNTIME), [file, "nccl.h"], claims) == ""


def test_onednn():
    if not any((folder / "oneapi/dnnl/dnnl.h").exists() for folder in SYSTEM):
        pytest.skip("oneDNN's headers are not installed")
    api, primitive = "backends/cpu/onednn/api", "backends/cpu/onednn/primitive"
    claims = functions(api + ".hpp", "cpu::onednn::Api") + constants(
        source(api + ".cpp") + source(primitive + ".cpp"),
        """sequential DNNL_RUNTIME_SEQ  openmp DNNL_RUNTIME_OMP  cpu_engine dnnl_cpu
        user_scratchpad dnnl_scratchpad_mode_user  training dnnl_forward_training
        direct dnnl_convolution_direct  implementation dnnl_query_impl_info_str  in_order dnnl_stream_in_order
        float16_type dnnl_f16  bfloat16_type dnnl_bf16  float32_type dnnl_f32  any_format dnnl_format_tag_any
        most_axes DNNL_MAX_NDIMS""",
    )
    roles = paired("source src  weights weights  destination dst  scratchpad scratchpad")
    roles |= {f"{name}_gradient": f"diff_{theirs}" for name, theirs in roles.items()}
    numbered = re.findall(r"(\w+)\{(\d+), (\d+)\}", source(primitive + ".hpp") + source(primitive + ".cpp"))
    assert len(numbered) == 7
    for name, argument, query in numbered:
        claims += [f"DNNL_ARG_{roles[name].upper()} == {argument}", f"dnnl_query_{roles[name]}_md == {query}"]
    version = "major major  minor minor  patch patch  cpu_runtime cpu_runtime"
    claims += members("cpu::onednn::Api::Version", "dnnl_version_t", version)
    claims += members("cpu::onednn::Api::Passed", "dnnl_exec_arg_t", "argument arg  memory memory")
    assert errors([], [api + ".hpp", "oneapi/dnnl/dnnl.h"], claims) == ""


@pytest.mark.parametrize(("family", "formula"), [("openmpi", "open-mpi"), ("mpich", "mpich")])
def test_mpi(family, formula):
    headers = [
        *SYSTEM[0].glob(f"*/{family}/mpi.h"),
        *Path("/opt/homebrew/opt").glob(f"{formula}/include/mpi.h"),
    ]
    if not headers:
        pytest.skip("its headers are not installed")
    file = "distributed/mpi.hpp"
    claims = functions(file, "group::Mpi", wide_handles=family == "mpich")
    levels = "thread_serialized MPI_THREAD_SERIALIZED  thread_multiple MPI_THREAD_MULTIPLE"
    claims += constants(source(file), levels)
    names = paired("world COMM_WORLD  byte BYTE  float32 FLOAT  float64 DOUBLE  sum SUM")
    handles = re.findall(r'Handle (\w+) = constant\("(\w+)", (\w+)\)', source(file))
    assert len(handles) == len(names)
    text = headers[0].read_text()
    for name, symbol, number in handles:
        if family == "mpich":
            claims.append(f"MPI_{names[name]} == {number}")
        else:
            assert re.search(rf"define MPI_{names[name]}\s.*\b{symbol}\s*\)", text), name
    assert errors([headers[0].parent], [file, "mpi.h"], claims) == ""
    # Addresses are no constant expressions.
    ours = re.search(r'"ompi_mpi_comm_world"\) \? (-?1) : (-?1)', source("distributed/mpi.cpp"))
    assert re.search(r"define MPI_IN_PLACE\W+void[ *)]+(-?1)", text)[1] == ours[1 + (family == "mpich")]
