// The `weft` command.
#include "bind.hpp"
#include "cli.hpp"
#include "path.hpp"

namespace weft::python {
namespace {

int run_command(const nb::typed<nb::list, nb::str>& arguments) {
  std::vector<std::string> words;
  for (const nb::handle word : arguments) words.push_back(from<Path>(word).bytes);
  const Unlocked scope;
  const int status = cli::run(words);
  std::cout.flush();
  return status;
}

}  // namespace

void bind_command(nb::module_& core) { core.def("run_command", run_command, "arguments"_a); }

}  // namespace weft::python
