/* Swings two coupled pendulums, with the network that train.py wrote in place of their equations.
 *
 *   cc simulate.c $(pkg-config --cflags --libs weft) -o simulate && ./simulate surrogate.onnx */
#include <stdio.h>
#include <weft/weft.h>

static int fail(void) {
  fprintf(stderr, "%s\n", weft_last_error());
  return 1;
}

int main(int argc, char** argv) {
  float state[4] = {1, 0, 0, 0}, rates[4];
  const weft_array input = {state, WEFT_FLOAT32, 2, {1, 4}};
  const weft_array output = {rates, WEFT_FLOAT32, 2, {1, 4}};
  weft_model* model = weft_open(argc > 1 ? argv[1] : "surrogate.onnx", "cpu");
  if (model == NULL) return fail();
  for (int step = 0; step < 5000; ++step) {
    if (weft_run(model, &input, &output) != 0) return fail();
    for (int i = 0; i < 4; ++i) state[i] += 0.001f * rates[i];
  }
  weft_close(model);
  printf("After 5 s, the angles are %.4f and %.4f\n", state[0], state[1]);
  return 0;
}
