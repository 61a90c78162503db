#include "backends/gpu/target.hpp"

#include <vector>

#include "runtime/costs.hpp"

namespace weft::gpu {

const std::array<TileCosts::Term, 11> TileCosts::terms{{
    {"memory_latency", &TileCosts::memory_latency},
    {"shared_latency", &TileCosts::shared_latency},
    {"shuffle_latency", &TileCosts::shuffle_latency},
    {"barrier_latency", &TileCosts::barrier_latency},
    {"block_start", &TileCosts::block_start},
    {"step", &TileCosts::step},
    {"guarded_step", &TileCosts::guarded_step},
    {"issue", &TileCosts::issue},
    {"request", &TileCosts::request},
    {"fetched_byte", &TileCosts::fetched_byte},
    {"own_instruction", &TileCosts::own_instruction},
}};

double TileCosts::cycles(const TileCosts& counts) const {
  double total = 0;
  for (const Term& term : terms) total += this->*term.member * counts.*term.member;
  return total;
}

Target with_cost_overrides(Target target) {
  Costs& costs = target.costs;
  std::vector<runtime::NamedCost> named{
      {"bandwidth", &costs.bandwidth},
      {"launch_cycles", &costs.launch_cycles},
      {"launch_work", &costs.launch_work},
      {"launch_bytes", &costs.launch_bytes},
      {"launch_steps", &costs.launch_steps},
      {"tile_load", &costs.tile_load},
      {"tile_fetch", &costs.tile_fetch},
      {"tile_block", &costs.tile_block},
      {"tile_result", &costs.tile_result},
      {"tile_launch", &costs.tile_launch},
      {"tile_partial_byte", &costs.tile_partial_byte},
      {"block_exchange", &costs.block_exchange},
      {"cluster_exchange", &costs.cluster_exchange},
      {"cluster_member", &costs.cluster_member},
      {"tensor_rate", &costs.tensor_rate},
      {"library_tensor_rate", &costs.library_tensor_rate},
      {"instruction_rate", &costs.instruction_rate},
      {"least_tensor_work", &costs.least_tensor_work},
      {"table_block", &costs.table_block},
  };
  for (const TileCosts::Term& term : TileCosts::terms)
    named.push_back({term.name, &(costs.tiles.*term.member)});
  runtime::override_costs(named);
  return target;
}

}  // namespace weft::gpu
