#include "cli.hpp"

#include <new>

#include "commands.hpp"
#include "io/text.hpp"

namespace weft::cli {
namespace {

void execute(const Text& text, const Console& console) { console.out << text.text; }

}  // namespace

int run(const std::vector<std::string>& arguments, std::ostream& out, std::ostream& err) {
  const auto report = [&](std::string_view message, int status) {
    err << "weft: " << io::printable(message) << '\n' << std::flush;
    return status;
  };
  try {
    std::visit([&](const auto& command) { execute(command, Console{out, err}); }, parse_arguments(arguments));
    return out.flush() ? 0 : report("the result could not be written to standard output.", 1);
  } catch (const UsageError& error) {
    return report(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return report("out of memory.", 1);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
}

}  // namespace weft::cli
