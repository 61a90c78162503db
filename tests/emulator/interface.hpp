// What the stand-in driver and a compiled kernel share. Kernels include it, so it includes nothing.
#pragma once

namespace weft_emulator {

using Word = unsigned long long;

/// The running thread's view of the machine.
struct Machine {
  struct Index {
    unsigned x;
  };
  Index thread, block, grid;
  unsigned char* shared;

  /// `line` tells the places in the source apart.
  void (*sync_block)(int line);
  void (*sync_cluster)(int line);
  /// The same place in the shared memory of another block of the cluster.
  void* (*in_block)(void* pointer, unsigned rank);
  /// Waits for the warp, and gives the value that one of its lanes brought.
  Word (*exchange)(Word value, int lane, int line);
  /// Runs a statement of PTX, given the addresses of its results and operands, and then a null.
  void (*ptx)(const char* text, void* const* operands, int line);
  /// Ends the launch.
  void (*fail)(const char* what, int line);
};

/// Each compiled kernel exports one, as `weft_emulator_entry`.
struct Entry {
  int parameters;
  const unsigned* words;  // of each
  unsigned cluster;       // blocks in each
  void (*attach)(const Machine* machine);
  void (*run)(const Word* arguments);
};

/// The stand-in for a cubin is this, followed by a shared object for the host.
struct ImageHeader {
  static constexpr Word expected_magic = 0x6c756d6574666577;  // "weftemul"
  Word magic = expected_magic;
  Word bytes = 0;
};

}  // namespace weft_emulator
