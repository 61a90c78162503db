/* One sample through a 4-64-64-4 network with ReLU: weft_run against plain loops that the compiler vectorises.
 * bench/README.md says how to run it. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <weft/weft.h>

enum { WIDTH = 64, CALLS = 2000, ROUNDS = 300 };

/* Each weight has the summed axis first, which suits the vector lanes. */
static struct {
  float first[4][WIDTH], first_bias[WIDTH], second[WIDTH][WIDTH], second_bias[WIDTH], last[4][WIDTH], last_bias[4];
} net __attribute__((aligned(64)));

static __attribute__((noinline)) void by_hand(const float* restrict x, float* restrict y) {
  float a[WIDTH], b[WIDTH];
  for (int j = 0; j < WIDTH; ++j) {
    float sum = net.first_bias[j];
    for (int k = 0; k < 4; ++k) sum += x[k] * net.first[k][j];
    a[j] = sum > 0 ? sum : 0;
    b[j] = net.second_bias[j];
  }
  for (int k = 0; k < WIDTH; ++k)
    for (int j = 0; j < WIDTH; ++j) b[j] += a[k] * net.second[k][j];
  for (int j = 0; j < 4; ++j) {
    float sum = net.last_bias[j];
    for (int k = 0; k < WIDTH; ++k) sum += (b[k] > 0 ? b[k] : 0) * net.last[j][k];
    y[j] = sum;
  }
}

static double nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

int main(int argc, char** argv) {
  float x[4] __attribute__((aligned(16))) = {0.1f, 0.2f, 0.3f, 0.4f}, y[4] __attribute__((aligned(16)));
  const weft_array input = {x, WEFT_FLOAT32, 2, {1, 4}}, output = {y, WEFT_FLOAT32, 2, {1, 4}};
  weft_model* model = weft_open(argc > 1 ? argv[1] : "model.onnx", "cpu");
  double best[2] = {1e9, 1e9};
  if (model == NULL || weft_run(model, &input, &output) != 0) return fprintf(stderr, "%s\n", weft_last_error());
  for (size_t i = 0; i < sizeof net / sizeof(float); ++i) ((float*)&net)[i] = (float)(rand() % 200 - 100) / 800;
  for (int round = 0; round < 2 * ROUNDS; ++round) {
    const double start = nanoseconds();
    for (int call = 0; call < CALLS; ++call) {
      round % 2 == 0 ? (void)weft_run(model, &input, &output) : by_hand(x, y);
      for (int i = 0; i < 4; ++i) x[i] = 0.5f * x[i] + 0.01f * y[i] + 0.1f; /* each step waits for the last */
    }
    const double each = (nanoseconds() - start) / CALLS;
    if (each < best[round % 2]) best[round % 2] = each;
  }
  printf("weft_run %.0f ns, by hand %.0f ns\n", best[0], best[1]);
  weft_close(model);
  return 0;
}
