#include "core/check.hpp"
#include "data/loader.hpp"
#include "flat/flat.hpp"
#include "optim/options.hpp"

namespace weft::flat {
namespace {

io::Encoding integer_encoding(IntegerFormat format) { return {format.is_signed ? 'i' : 'u', format.bytes}; }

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
template optim::LionOptions read_options(const OptionReader&);
template optim::MuonOptions read_options(const OptionReader&);

std::optional<DType> wider_type(IntegerFormat format) {
  const std::optional<DType> dtype = io::dtype_for(integer_encoding(format));
  return dtype && itemsize(*dtype) > format.bytes ? dtype : std::nullopt;
}

void set_format(const data::Loader& loader, size_t array, IntegerFormat format) {
  loader.state().encodings[array] = integer_encoding(format);
}

Tensors decoded_arrays(const data::Loader& loader) {
  Tensors arrays;
  for (const Tensor& array : loader.arrays()) arrays.push_back(loader.state().decoded(arrays.size(), array));
  return arrays;
}

}  // namespace weft::flat
