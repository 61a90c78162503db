#include "core/check.hpp"

#include "flat/flat.hpp"
#include "optim/options.hpp"

namespace weft::flat {
namespace {

detail::NamedOptions read_named(detail::NamedOptions options, const OptionReader& read) {
  for (auto& [name, option] : options) {
    optim::Option given = read(name.c_str(), option);
    const auto* numbers = std::get_if<std::vector<double>>(&option);
    if (numbers != nullptr && std::get<std::vector<double>>(given).size() != numbers->size())
      fail<ValueError>("{} must be {} numbers.", name, numbers->size() == 2 ? "a pair of" : "three");
    option = std::move(given);
  }
  return options;
}

}  // namespace

template <class Options>
Options read_options(const OptionReader& read) {
  return detail::typed_options<Options>(read_named(detail::named_options(Options()), read));
}

template optim::SGDOptions read_options(const OptionReader&);
template optim::AdamOptions read_options(const OptionReader&);
template optim::AdamWOptions read_options(const OptionReader&);
template optim::AdamaxOptions read_options(const OptionReader&);
template optim::NAdamOptions read_options(const OptionReader&);
template optim::RAdamOptions read_options(const OptionReader&);
template optim::RMSpropOptions read_options(const OptionReader&);
template optim::AdagradOptions read_options(const OptionReader&);
template optim::AdadeltaOptions read_options(const OptionReader&);
template optim::AdaBeliefOptions read_options(const OptionReader&);
template optim::RpropOptions read_options(const OptionReader&);
template optim::LionOptions read_options(const OptionReader&);
template optim::MuonOptions read_options(const OptionReader&);

}  // namespace weft::flat
