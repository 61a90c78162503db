/* Runs a trained model from C99, or from any language that can call C. Link with `pkg-config --libs weft`.
 *
 * A function that fails returns NULL or a nonzero status, and weft_last_error says why. Many threads may use
 * one model at once. Floating-point traps may be enabled. */
#ifndef WEFT_H
#define WEFT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,performance-enum-size) */
enum { WEFT_MAX_RANK = 8 };

/* The numbers are ONNX's. A bool is one byte, which is 0 or 1. */
enum {
  WEFT_FLOAT32 = 1,
  WEFT_UINT8 = 2,
  WEFT_INT8 = 3,
  WEFT_UINT16 = 4,
  WEFT_INT16 = 5,
  WEFT_INT32 = 6,
  WEFT_INT64 = 7,
  WEFT_BOOL = 9,
  WEFT_FLOAT16 = 10,
  WEFT_FLOAT64 = 11,
  WEFT_UINT32 = 12,
  WEFT_UINT64 = 13,
  WEFT_BFLOAT16 = 16
};

typedef struct weft_model weft_model;

/* Elements in the caller's memory, in row-major order. Fortran and Julia list the same sizes in reverse. */
typedef struct weft_array {
  void* data;
  int32_t type;
  int32_t rank;
  int64_t shape[WEFT_MAX_RANK];
} weft_array;
/* NOLINTEND(modernize-*,performance-enum-size) */

/* Opens an ONNX file, or a model that `weft train` saved. The device is "cpu", "cuda", "cuda:1", "vulkan" or
 * "metal"; NULL stands for "cpu". */
weft_model* weft_open(const char* path, const char* device);
/* No other thread may be using the model. NULL is allowed. */
void weft_close(weft_model* model);

/* These give -1 for NULL. */
int weft_input_count(const weft_model* model);
int weft_output_count(const weft_model* model);
/* The texts last until the model is closed. */
const char* weft_input_name(const weft_model* model, int index);
const char* weft_output_name(const weft_model* model, int index);
const char* weft_metadata(const weft_model* model, const char* key);
/* Sets the type, rank and shape, and sets data to NULL. A size that may vary is -1. So is a rank or a type
 * that the file does not state. */
int weft_input(const weft_model* model, int index, weft_array* array);
int weft_output(const weft_model* model, int index, weft_array* array);

/* Compiles the model for the inputs' shapes, and sets the type, rank and shape of each output. It neither
 * reads nor changes any data pointer. */
int weft_prepare(weft_model* model, const weft_array* inputs, weft_array* outputs);

/* Computes the outputs, whose types and shapes must be those that weft_prepare gives. New shapes are compiled
 * first. After a thread's first run with them, a run on the CPU allocates nothing. An output may be the memory
 * of an input. */
int weft_run(weft_model* model, const weft_array* inputs, const weft_array* outputs);

/* Why this thread's last call that failed did so. The text lasts until its next one does. */
const char* weft_last_error(void);
/* Such as "0.2.0". */
const char* weft_version(void);

#ifdef __cplusplus
}
#endif

#endif
