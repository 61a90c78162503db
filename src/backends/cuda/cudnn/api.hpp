// The part of cuDNN's graph interface that we use.
#pragma once

#include "backends/cuda/driver/driver.hpp"

namespace weft::cuda {

/// The library's own types and constants. Each constant has its name in cudnn_graph.h, in lower case and
/// without the prefix, by which a test checks its value.
namespace dnn {

using Handle = struct SessionObject*;
using RawDescriptor = void*;

enum DataType : int {
  data_float = 0,
  data_double = 1,
  data_half = 2,
  data_int32 = 4,
  data_bfloat16 = 9,
  data_boolean = 11
};

enum Kind : int {
  backend_pointwise_descriptor = 0,
  backend_convolution_descriptor = 1,
  backend_engine_descriptor = 2,
  backend_enginecfg_descriptor = 3,
  backend_engineheur_descriptor = 4,
  backend_execution_plan_descriptor = 5,
  backend_knob_choice_descriptor = 7,
  backend_operation_convolution_forward_descriptor = 10,
  backend_operation_convolution_backward_filter_descriptor = 11,
  backend_operation_convolution_backward_data_descriptor = 12,
  backend_operation_pointwise_descriptor = 13,
  backend_operationgraph_descriptor = 15,
  backend_variant_pack_descriptor = 16,
  backend_tensor_descriptor = 17,
  backend_matmul_descriptor = 18,
  backend_operation_matmul_descriptor = 19,
  backend_reduction_descriptor = 21,
  backend_operation_reduction_descriptor = 22,
  backend_operation_reshape_descriptor = 31,
};

enum Attribute : int {
  attr_pointwise_mode = 0,
  attr_pointwise_math_prec = 1,
  attr_pointwise_nan_propagation = 2,
  attr_pointwise_axis = 9,
  attr_convolution_comp_type = 100,
  attr_convolution_conv_mode = 101,
  attr_convolution_dilations = 102,
  attr_convolution_filter_strides = 103,
  attr_convolution_post_paddings = 104,
  attr_convolution_pre_paddings = 105,
  attr_convolution_spatial_dims = 106,
  attr_engineheur_mode = 200,
  attr_engineheur_operation_graph = 201,
  attr_engineheur_results = 202,
  attr_enginecfg_engine = 300,
  attr_enginecfg_knob_choices = 302,
  attr_execution_plan_handle = 400,
  attr_execution_plan_engine_config = 401,
  attr_execution_plan_workspace_size = 402,
  attr_execution_plan_json_representation = 405,
  attr_knob_choice_knob_type = 600,
  attr_knob_choice_knob_value = 601,
  attr_operation_convolution_forward_alpha = 700,
  attr_operation_convolution_forward_beta = 701,
  attr_operation_convolution_forward_conv_desc = 702,
  attr_operation_convolution_forward_w = 703,
  attr_operation_convolution_forward_x = 704,
  attr_operation_convolution_forward_y = 705,
  attr_operation_convolution_bwd_data_alpha = 706,
  attr_operation_convolution_bwd_data_beta = 707,
  attr_operation_convolution_bwd_data_conv_desc = 708,
  attr_operation_convolution_bwd_data_w = 709,
  attr_operation_convolution_bwd_data_dx = 710,
  attr_operation_convolution_bwd_data_dy = 711,
  attr_operation_convolution_bwd_filter_alpha = 712,
  attr_operation_convolution_bwd_filter_beta = 713,
  attr_operation_convolution_bwd_filter_conv_desc = 714,
  attr_operation_convolution_bwd_filter_dw = 715,
  attr_operation_convolution_bwd_filter_x = 716,
  attr_operation_convolution_bwd_filter_dy = 717,
  attr_operation_pointwise_pw_descriptor = 750,
  attr_operation_pointwise_xdesc = 751,
  attr_operation_pointwise_bdesc = 752,
  attr_operation_pointwise_ydesc = 753,
  attr_operation_pointwise_alpha1 = 754,
  attr_operation_pointwise_alpha2 = 755,
  attr_operation_pointwise_tdesc = 758,
  attr_operationgraph_handle = 800,
  attr_operationgraph_ops = 801,
  attr_tensor_byte_alignment = 900,
  attr_tensor_data_type = 901,
  attr_tensor_dimensions = 902,
  attr_tensor_strides = 903,
  attr_tensor_unique_id = 906,
  attr_tensor_is_virtual = 907,
  attr_tensor_is_by_value = 908,
  attr_variant_pack_unique_ids = 1000,
  attr_variant_pack_data_pointers = 1001,
  attr_variant_pack_workspace = 1003,
  attr_engine_operation_graph = 1300,
  attr_engine_global_index = 1301,
  attr_engine_numerical_note = 1303,
  attr_engine_behavior_note = 1305,
  attr_matmul_comp_type = 1500,
  attr_operation_matmul_adesc = 1520,
  attr_operation_matmul_bdesc = 1521,
  attr_operation_matmul_cdesc = 1522,
  attr_operation_matmul_desc = 1523,
  attr_reduction_operator = 1600,
  attr_reduction_comp_type = 1601,
  attr_operation_reduction_xdesc = 1610,
  attr_operation_reduction_ydesc = 1611,
  attr_operation_reduction_desc = 1612,
  attr_operation_reshape_xdesc = 2200,
  attr_operation_reshape_ydesc = 2201,
};

enum AttributeType : int {
  type_handle = 0,
  type_data_type = 1,
  type_boolean = 2,
  type_int64 = 3,
  type_float = 4,
  type_double = 5,
  type_void_ptr = 6,
  type_convolution_mode = 7,
  type_heur_mode = 8,
  type_knob_type = 9,
  type_nan_propogation = 10,
  type_numerical_note = 11,
  type_pointwise_mode = 14,
  type_backend_descriptor = 15,
  type_reduction_operator_type = 18,
  type_behavior_note = 19,
  type_char = 24,
};

enum Pointwise : int {
  pointwise_add = 0,
  pointwise_mul = 1,
  pointwise_div = 6,
  pointwise_sub = 9,
  pointwise_exp = 13,
  pointwise_log = 15,
  pointwise_identity = 21,
  pointwise_relu_fwd = 100,
  pointwise_cmp_ge = 303,
  pointwise_gen_index = 501,
  pointwise_binary_select = 601,
};

enum NumericalNote : int {
  numerical_note_tensor_core = 0,
  numerical_note_down_convert_inputs = 1,
  numerical_note_reduced_precision_reduction = 2,
  numerical_note_fft = 3,
  numerical_note_nondeterministic = 4,
  numerical_note_winograd = 5,
};

enum Reduction : int { reduce_tensor_add = 0, reduce_tensor_max = 3 };
enum Heuristics : int { heur_mode_fallback = 2, heur_mode_a = 3 };
enum Behavior : int { behavior_note_runtime_compilation = 0 };
enum ConvolutionMode : int { cross_correlation = 1 };
enum Nans : int { propagate_nan = 1 };
enum Knob : int {};

}  // namespace dnn

struct Cudnn : Functions {
  explicit Cudnn(const std::string& path) : Functions(path, describe) {}

  /// With the library's own account of its last failure on this thread.
  static std::string describe(const Library& library, int status);

  // These two return a version in place of a status: 91900 for cuDNN 9.19, and 13010 for CUDA 13.1.
  Function<> version = bind("cudnnGetVersion");
  Function<> cuda_version = bind("cudnnGetCudartVersion");

  Function<dnn::Handle*> create = bind("cudnnCreate");
  Function<dnn::Handle, cu::Stream> set_stream = bind("cudnnSetStream");
  Function<int, dnn::RawDescriptor*> create_descriptor = bind("cudnnBackendCreateDescriptor");
  Function<dnn::RawDescriptor> destroy_descriptor = bind("cudnnBackendDestroyDescriptor");
  Function<dnn::RawDescriptor> finalize = bind("cudnnBackendFinalize");
  /// The attribute, its type, a count and the elements.
  Function<dnn::RawDescriptor, int, int, int64_t, const void*> set = bind("cudnnBackendSetAttribute");
  /// The attribute, its type, how many elements there is room for, how many there are, and the elements.
  Function<dnn::RawDescriptor, int, int, int64_t, int64_t*, void*> get = bind("cudnnBackendGetAttribute");
  /// A plan, and the pack of its tensors' addresses.
  Function<dnn::Handle, dnn::RawDescriptor, dnn::RawDescriptor> execute = bind("cudnnBackendExecute");
};

}  // namespace weft::cuda
