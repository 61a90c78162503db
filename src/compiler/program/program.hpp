// A Program is what a back end runs: a tree of launches and loops, over memory that is already planned.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.hpp"
#include "weft/math_mode.hpp"

namespace weft::compiler {

/// What a program may trade for speed.
struct Numerics {
  MathMode mode = MathMode::standard;
  bool tf32 = false;  // products of float32 may round their factors to TF32; always so in `fast`
  bool operator==(const Numerics&) const = default;
};

/// An array that a kernel reads or writes.
struct Operand {
  DType dtype = float32;
  int64_t size = 0;    // in elements
  int alignment = 16;  // in bytes, of its first element, at every launch
  bool written = false;
  bool variable = false;  // a Variable's memory, which must not be written while an IndexFault is raised
  bool local = false;     // only one task uses it and it has no Place: a block or a thread keeps its own rows
  int64_t stride = 0;     // in elements: how far it moves with each repeat of a persistent task
  bool operator==(const Operand&) const = default;
};

/// One operation on a fusion's operands: a nest, a scatter-add or what the back end bid for.
///
/// A nest has at most one outer reduction, though others may be nested in it. It has no empty loop.
/// An output may be one of the inputs. That input is then only read outside reductions and at the element
/// being stored, so it is enough to evaluate all results at a point before storing any of them.
struct Stage {
  ir::OperationPtr operation;
  std::vector<int> inputs;
  std::vector<int> outputs;
  bool whole = false;  // every block computes all of this stage, into local operands
  int row_loop = 0;    // of the domain, in a RowChain
  bool operator==(const Stage& other) const;
};

/// Elements seen as (outer, width, inner), in which a row runs along the middle axis.
struct RowShape {
  int64_t outer = 1, width = 1, inner = 1;

  int64_t rows() const { return outer * inner; }
  int64_t elements() const { return rows() * width; }
  bool operator==(const RowShape&) const = default;
};

/// Stages that run in order, the whole ones first. Its kind says how they read each other's results, and so
/// how the work may be divided.
struct Task {
  /// One stage is not whole, and it is free to be split in any way.
  struct Single {
    bool operator==(const Single&) const = default;
  };
  /// The row loop of each stage runs over the same rows, and a stage reads an earlier one's results only in
  /// its own row. So a thread, or a block of them, can take some rows through all the stages.
  struct RowChain {
    int64_t rows = 0;
    int64_t cached_rows = 0;  // about how many of them fit the cache, where the scheduler can tell
    bool operator==(const RowChain&) const = default;
  };
  /// Each stage has a result for every element or every row of the shape, or sums down its columns, and reads
  /// an earlier one's results only at its own element or row. None is whole or writes a Variable, and local
  /// operands need no memory.
  struct RowReduction {
    RowShape shape;
    bool operator==(const RowReduction&) const = default;
  };
  /// A whole program, or the body of a loop, with its state on the chip. It repeats without being launched
  /// again.
  struct Persistent {
    /// For a dynamic loop: the operand that holds its position, which is below `length`. The task stops early
    /// once that is negative.
    std::optional<int> position;
    int64_t length = 0;
    bool operator==(const Persistent&) const = default;
  };
  /// One stage that the back end bid for, alone in its fusion.
  struct Library {
    bool operator==(const Library&) const = default;
  };
  using Kind = std::variant<Single, RowChain, RowReduction, Persistent, Library>;

  Kind kind;
  std::vector<Stage> stages;

  template <class K>
  const K* as() const {
    return std::get_if<K>(&kind);
  }
  bool operator==(const Task&) const = default;
};

/// Independent tasks that share a launch.
struct Fusion {
  std::vector<Operand> operands;
  std::vector<Task> tasks;
  ir::Origin name;
  /// Others that differ only in their sizes are expected, so its kernel should serve them too. That changes
  /// no result.
  bool sizes_vary = false;
  /// If its one task was taken from among others: its share of their work, which it still counts on.
  std::optional<double> share;

  bool is_persistent() const { return tasks[0].as<Task::Persistent>() != nullptr; }
  bool is_for_library() const { return tasks[0].as<Task::Library>() != nullptr; }
};

/// Equal for fusions with the same operands and tasks.
uint64_t hash_of(const Fusion& fusion);

/// Whether it can raise an IndexFault.
bool can_raise(const Fusion& fusion);

/// Of all the operands that are not local.
int64_t operand_bytes(const Fusion& fusion);

/// In the units of ir::work.
double work_of(const Task& task);
double work_of(const Fusion& fusion);

/// Where an operand lies: `offset` bytes into a slot, and further by a stride for each step of the Repeats
/// around it. Slots are the program's inputs, then its outputs, then the arena.
struct Place {
  struct Term {
    int scalar;
    int64_t stride;
    bool operator==(const Term&) const = default;
  };
  int slot = -1;  // -1 for a local operand
  int64_t offset = 0;
  std::vector<Term> terms;
  bool operator==(const Place&) const = default;
};

struct Launch {
  int fusion = 0;
  std::vector<Place> places;  // for each of the fusion's operands
  int64_t repeats = 1;        // of a persistent task
};

/// How many strides further than their places the operands of a launch may come to lie.
int64_t strides_spanned(const Fusion& fusion, const Launch& launch);

struct Statement;
using Statements = std::vector<Statement>;

struct Repeat {
  int scalar = 0;  // counts the steps from 0
  int64_t count = 0;
  Statements body;
  /// For a dynamic loop: an int64 below `count`, which the scalar takes before each step. The loop ends once
  /// it is negative. No back end meets one; see runtime/dynamic_loops.hpp.
  std::optional<Place> position;

  /// A dynamic loop counts as one step.
  int64_t listed_steps() const { return position ? 1 : count; }
};

struct Statement {
  std::variant<Launch, Repeat> kind;
};

/// Visits each launch once where it is written, with how many times it runs there.
template <class Body, class Visit>
void for_each_launch(Body& body, const Visit& visit, int64_t times = 1) {
  for (auto& statement : body) {
    if (auto* launch = std::get_if<Launch>(&statement.kind)) visit(*launch, times);
    if (auto* repeat = std::get_if<Repeat>(&statement.kind))
      for_each_launch(repeat->body, visit, times * repeat->listed_steps());
  }
}

/// Visits the places of launches that have a slot, and those of loops' positions.
template <class Body, class Visit>
void for_each_place(Body& body, const Visit& visit) {
  for (auto& statement : body) {
    if (auto* repeat = std::get_if<Repeat>(&statement.kind)) {
      if (repeat->position) visit(*repeat->position);
      for_each_place(repeat->body, visit);
      continue;
    }
    for (auto& place : std::get<Launch>(statement.kind).places) {
      if (place.slot >= 0) visit(place);
    }
  }
}

/// Every launch in the order in which it runs, with places that have no terms.
std::vector<Launch> unrolled(const Statements& body);

struct Program {
  std::vector<Type> inputs;  // those that are updated in place included
  std::vector<int> updates;  // which those are
  std::vector<Type> outputs;
  int64_t arena_bytes = 0;
  std::vector<Fusion> fusions;
  Statements body;
  int scalars = 0;
  bool eager = false;       // a single operation: cheap to prepare matters more than fast to repeat
  bool has_checks = false;  // it can raise an IndexFault

  Numerics numerics;

  std::string reason;  // why it is persistent, or why not

  int arena_slot() const { return static_cast<int>(inputs.size() + outputs.size()); }
  int64_t launch_count() const;
  /// Whether it is one persistent task, whose launch can run the program many times.
  bool is_persistent() const;
};

/// The program with only these statements, and only their fusions.
Program part_of(const Program& whole, std::span<const Statement> body);

/// The plan, for `explain`.
std::string to_string(const Program& program);

}  // namespace weft::compiler
