// The part of cuDNN's interface for recurrent layers that we use. Constants are named as in api.hpp.
#pragma once

#include "backends/cuda/cudnn/api.hpp"

namespace weft::cuda::dnn {

enum RnnAlgorithm : int { rnn_algo_standard = 0, rnn_algo_persist_static = 1 };
enum RnnCell : int { rnn_relu = 0, rnn_tanh = 1, lstm = 2, gru = 3 };
enum RnnBiases : int { rnn_no_bias = 0, rnn_double_bias = 2 };
enum RnnDirections : int { unidirectional = 0 };
enum RnnInput : int { linear_input = 0 };
enum RnnLayout : int { rnn_data_layout_seq_major_packed = 1 };
enum RnnPass : int { fwd_mode_inference = 0 };
enum MathType : int { default_math = 0, tensor_op_math = 1, fma_math = 3 };

struct RnnFunctions : Functions {
  explicit RnnFunctions(const std::string& path) : Functions(path, Cudnn::describe) {}

  Function<RawDescriptor*> create_layer = bind("cudnnCreateRNNDescriptor");
  Function<RawDescriptor> destroy_layer = bind("cudnnDestroyRNNDescriptor");
  /// The types are those of the data and of the sums. Then come the sizes of the input, the state and its
  /// projection, the number of layers, their dropout, and flags.
  Function<RawDescriptor, RnnAlgorithm, RnnCell, RnnBiases, RnnDirections, RnnInput, DataType, DataType,
           MathType, int32_t, int32_t, int32_t, int32_t, RawDescriptor, uint32_t>
      set_layer = bind("cudnnSetRNNDescriptor_v8");

  Function<RawDescriptor*> create_sequence = bind("cudnnCreateRNNDataDescriptor");
  Function<RawDescriptor> destroy_sequence = bind("cudnnDestroyRNNDataDescriptor");
  /// Steps, batch, features, each sequence's length, and a value for padding.
  Function<RawDescriptor, DataType, RnnLayout, int, int, int, const int*, void*> set_sequence =
      bind("cudnnSetRNNDataDescriptor");

  Function<RawDescriptor*> create_tensor = bind("cudnnCreateTensorDescriptor");
  Function<RawDescriptor> destroy_tensor = bind("cudnnDestroyTensorDescriptor");
  /// The rank, the shape and the strides.
  Function<RawDescriptor, DataType, int, const int*, const int*> set_tensor =
      bind("cudnnSetTensorNdDescriptor");

  Function<Handle, RawDescriptor, size_t*> weight_bytes = bind("cudnnGetRNNWeightSpaceSize");
  /// For a layer and its input, the bytes of the workspace and of the reserve.
  Function<Handle, RawDescriptor, RnnPass, RawDescriptor, size_t*, size_t*> scratch_bytes =
      bind("cudnnGetRNNTempSpaceSizes");
  /// Takes the layer's number, the weight space and a gate's number. Describes and locates a matrix and a
  /// bias.
  Function<Handle, RawDescriptor, int32_t, size_t, const void*, int32_t, RawDescriptor, void**, RawDescriptor,
           void**>
      locate_gate = bind("cudnnGetRNNWeightParams");
  /// Lengths on the device; x; y; the first and last h; the same of c; the weights, workspace and reserve.
  Function<Handle, RawDescriptor, RnnPass, const int32_t*, RawDescriptor, const void*, RawDescriptor, void*,
           RawDescriptor, const void*, void*, RawDescriptor, const void*, void*, size_t, const void*, size_t,
           void*, size_t, void*>
      forward = bind("cudnnRNNForward");
};

}  // namespace weft::cuda::dnn
