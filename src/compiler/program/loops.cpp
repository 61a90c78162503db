#include "compiler/program/loops.hpp"

#include <algorithm>
#include <numeric>

#include "ir/builder.hpp"

namespace weft::compiler {
namespace {

class LoopPlacer {
 public:
  LoopPlacer(Program& program, const ir::Loop& loop, Program& body, const std::vector<Place>& inputs,
             const std::vector<Place>& outputs, Place arena)
      : program_(program),
        loop_(loop),
        body_(body),
        outputs_(outputs),
        slots_(inputs),
        strides_(body.arena_slot() + 1) {
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (std::ranges::count(body.updates, i) > 0) continue;
      if (i < loop.carries) moving_.push_back(i);
      slots_.push_back(outputs[i]);
    }
    slots_.push_back(std::move(arena));
    for (int i = loop.carries; i < loop.carries + loop.sliced_inputs; ++i)
      strides_[i] = body.inputs[i].bytes();
    for (size_t i = moving_.size(); i < body.outputs.size(); ++i)
      strides_[inputs.size() + i] = body.outputs[i].bytes();
    // Slices are read and written where they lie.
    for (size_t slot = 0; slot < slots_.size() && loop.reverse && !loop.is_dynamic; ++slot) {
      slots_[slot].offset += (loop.length - 1) * strides_[slot];
      strides_[slot] = -strides_[slot];
    }
    for_each_launch(body.body, [&](const Launch& launch, int64_t) {
      for (size_t i = 0; i < launch.places.size(); ++i) {
        if (launch.places[i].slot < 0) continue;
        Operand& operand = body.fusions[launch.fusion].operands[i];
        const int64_t stride = strides_[launch.places[i].slot];
        operand.alignment = static_cast<int>(std::gcd(int64_t{operand.alignment}, stride));
        if (body.is_persistent()) operand.stride = stride / itemsize(operand.dtype);
      }
    });
  }

  // Carries that are updated in place go through all the steps in their outputs, and may start there.
  void add_copies() {
    Fusion copies;
    Launch launch{static_cast<int>(program_.fusions.size())};
    for (const int i : body_.updates) {
      const Type& type = body_.inputs[i];
      if (type.size() > 0 && slots_[i] != outputs_[i]) {
        const int from = static_cast<int>(copies.operands.size());
        copies.operands.insert(copies.operands.end(),
                               {{type.dtype, type.size()}, {type.dtype, type.size(), 16, true}});
        copies.tasks.push_back(
            {Task::Single{}, {{ir::copy_node(0, type, {type.size()}).operation, {from}, {from + 1}}}});
        launch.places.insert(launch.places.end(), {slots_[i], outputs_[i]});
      }
      slots_[i] = outputs_[i];
    }
    if (!copies.tasks.empty()) {
      program_.fusions.push_back(std::move(copies));
      program_.body.push_back({std::move(launch)});
    }
  }

  void add_persistent() {
    std::get<Launch>(body_.body[0].kind).repeats = loop_.length;
    add_step(program_.body, 0, 0);
  }

  // One launch takes at most `most` steps, so that the host can stop a loop that does not end.
  void add_persistent_dynamic(int64_t most) {
    auto& launch = std::get<Launch>(body_.body[0].kind);
    const auto position = std::ranges::find(launch.places, 0, &Place::slot) - launch.places.begin();
    body_.fusions[launch.fusion].tasks[0].kind = Task::Persistent{static_cast<int>(position), loop_.length};
    launch.repeats = std::min(loop_.length, most);
    add_step(program_.body, 0, 0);
    if (loop_.length > most) add_driven(0);
  }

  void add_driven(int64_t moves) {
    Repeat repeat{.scalar = body_.scalars, .count = loop_.length, .position = outputs_[0]};
    add_step(repeat.body, 0, moves);
    program_.body.push_back({std::move(repeat)});
    program_.scalars = std::max(program_.scalars, body_.scalars + 1);
  }

  // Each other carry alternates between a spare place and its output, so that the last step leaves it there.
  // The steps after the first one or two therefore repeat in pairs.
  void add_launches(const std::function<Place(int64_t)>& temporary) {
    std::vector<Place> spare;
    spare.reserve(moving_.size());
    for (const int i : moving_) spare.push_back(temporary(body_.inputs[i].bytes()));
    const auto add = [&](Statements& to, int64_t step, bool repeats) {
      for (size_t i = 0; i < moving_.size(); ++i) {
        Place& next = slots_[body_.inputs.size() + i];
        if (step > 0) slots_[moving_[i]] = next;
        next = (loop_.length - step) % 2 == 1 ? outputs_[moving_[i]] : spare[i];
      }
      add_step(to, step, repeats ? 2 : 0);
    };
    const int64_t pairs = std::max<int64_t>(loop_.length - 1, 0) / 2, single = loop_.length - 2 * pairs;
    for (int64_t step = 0; step < single; ++step) add(program_.body, step, false);
    if (pairs > 0) {
      Repeat repeat{body_.scalars, pairs};
      for (const int64_t step : {single, single + 1}) add(repeat.body, step, true);
      program_.body.push_back({std::move(repeat)});
    }
    program_.scalars = std::max(program_.scalars, body_.scalars + 1);
  }

 private:
  // Its slices move on by `moves` steps with each one of the Repeat that it joins.
  void add_step(Statements& to, int64_t step, int64_t moves) const {
    Statements own = body_.body;
    for_each_launch(
        own, [&](Launch& launch, int64_t) { launch.fusion += static_cast<int>(program_.fusions.size()); });
    for_each_place(own, [&](Place& place) {
      const int64_t stride = strides_[place.slot];
      place.offset += slots_[place.slot].offset + step * stride;
      place.slot = slots_[place.slot].slot;
      if (moves != 0 && stride != 0) place.terms.push_back({body_.scalars, moves * stride});
    });
    std::ranges::move(own, std::back_inserter(to));
  }

  Program& program_;
  const ir::Loop& loop_;
  Program& body_;
  const std::vector<Place>& outputs_;
  std::vector<Place> slots_;  // where each of the body's lies in the first step
  std::vector<int64_t> strides_;
  std::vector<int> moving_;  // the carries that are not updated in place
};

}  // namespace

void append_loop(Program& program, const ir::Loop& loop, Program body, const std::vector<Place>& inputs,
                 const std::vector<Place>& outputs, int64_t persistent_steps,
                 const std::function<Place(int64_t)>& temporary) {
  LoopPlacer placer(program, loop, body, inputs, outputs, temporary(body.arena_bytes));
  placer.add_copies();
  if (loop.is_dynamic) {
    body.is_persistent() ? placer.add_persistent_dynamic(persistent_steps) : placer.add_driven(1);
  } else {
    body.is_persistent() ? placer.add_persistent() : placer.add_launches(temporary);
  }
  std::ranges::move(body.fusions, std::back_inserter(program.fusions));
}

}  // namespace weft::compiler
