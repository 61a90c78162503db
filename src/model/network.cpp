#include "model/network.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.hpp"
#include "io/numbers.hpp"
#include "model/lookup.hpp"
#include "weft/manipulation.hpp"
#include "weft/nn.hpp"

namespace weft::model {
namespace {

constexpr size_t max_layers = 256;
constexpr int64_t max_width = 1'000'000;
constexpr int64_t most_colours = 4;
constexpr double max_parameters = 1 << 30;

using Item = nn::Sequential::Item;
using Numbers = std::vector<double>;

/// The layers so far, none of them built yet, and the shape of a row after them.
struct Plan {
  std::vector<std::function<Item()>> makers;
  Shape row;  // (features), or (channels, spatial axes...)
  double parameters = 0;
  int64_t widest = 0;  // the most elements that a row has on its way

  template <class Layer, class... Arguments>
  void add(Arguments... arguments) {
    makers.emplace_back([=] { return Item(Layer(arguments...)); });
  }
  void flatten() {
    if (row.size() > 1) add<nn::Flatten>();
    row = {element_count(row)};
  }
};

void plan_linear(Plan& plan, const Numbers& numbers) {
  plan.flatten();
  const int64_t width = std::lround(numbers[0]);
  plan.add<nn::Linear>(plan.row[0], width);
  plan.parameters += static_cast<double>(plan.row[0] + 1) * numbers[0];
  plan.row = {width};
}

void plan_layer_norm(Plan& plan, const Numbers& /*numbers*/) {
  plan.flatten();
  plan.add<nn::LayerNorm>(plan.row[0]);
  plan.parameters += 2 * static_cast<double>(plan.row[0]);
}

/// Shrinks the spatial axes as a window does.
void slide(Plan& plan, std::string_view name, int64_t size, int64_t stride) {
  if (plan.row.size() == 1) {
    fail<ValueError>("the layer {} must come before linear, layernorm and flatten, which flatten the rows.",
                     name);
  }
  if (*std::min_element(plan.row.begin() + 1, plan.row.end()) < size) {
    fail<ValueError>(
        "the layer {} has the size {}, but what reaches it is only {}. Use smaller or fewer layers.", name,
        size, shape_text(std::span(plan.row).subspan(1)));
  }
  for (size_t axis = 1; axis < plan.row.size(); ++axis) plan.row[axis] = (plan.row[axis] - size) / stride + 1;
}

void plan_conv(Plan& plan, const Numbers& numbers) {
  const int64_t channels = std::lround(numbers[0]), size = std::lround(numbers[1]);
  slide(plan, "conv", size, 1);
  plan.row.size() == 2 ? plan.add<nn::Conv1d>(plan.row[0], channels, size)
                       : plan.add<nn::Conv2d>(plan.row[0], channels, size);
  plan.parameters +=
      (static_cast<double>(plan.row[0]) * std::pow(size, plan.row.size() - 1) + 1) * numbers[0];
  plan.row[0] = channels;
}

void plan_max_pool(Plan& plan, const Numbers& numbers) {
  const int64_t size = std::lround(numbers[0]);
  slide(plan, "maxpool", size, size);
  plan.row.size() == 2 ? plan.add<nn::MaxPool1d>(size) : plan.add<nn::MaxPool2d>(size);
}

/// A last batch of one row has no statistics of its own, so it takes the running ones.
template <class Layer>
Item batch_norm(int64_t channels) {
  const Layer layer(channels);
  return {layer, [layer, channels](const Tensor& x) {
            if (x.size() > channels) return layer(x);
            return nn::functional::batch_norm(x, layer.find_buffer("running_mean"),
                                              layer.find_buffer("running_var"),
                                              {*layer.weight(), *layer.bias()});
          }};
}

void plan_batch_norm(Plan& plan, const Numbers& /*numbers*/) {
  const auto make = plan.row.size() == 3 ? batch_norm<nn::BatchNorm2d> : batch_norm<nn::BatchNorm1d>;
  plan.makers.emplace_back([make, channels = plan.row[0]] { return make(channels); });
  plan.parameters += 4 * static_cast<double>(plan.row[0]) + 1;
}

template <class Layer>
void plain(Plan& plan, const Numbers& /*numbers*/) {
  plan.add<Layer>();
}

struct Kind {
  std::string_view name;
  void (*plan)(Plan&, const Numbers&);
  std::string_view letters;  // its arguments. P is a probability, and the others are whole numbers.
  std::string_view needs;
};

constexpr std::array<Kind, 11> kinds{{
    {"linear", plan_linear, "N", "a width from 1 to 1000000, as in linear(64)"},
    {"conv", plan_conv, "N,K", "its channels and its kernel's size, as in conv(16,3)"},
    {"maxpool", plan_max_pool, "K", "its window's size, as in maxpool(2)"},
    {"relu", plain<nn::ReLU>},
    {"gelu", plain<nn::GELU>},
    {"tanh", plain<nn::Tanh>},
    {"sigmoid", plain<nn::Sigmoid>},
    {"layernorm", plan_layer_norm},
    {"batchnorm", plan_batch_norm},
    {"dropout", [](Plan& plan, const Numbers& p) { plan.add<nn::Dropout>(p[0]); }, "P",
     "a probability below 1, as in dropout(0.1)"},
    {"flatten",
     [](Plan& plan, const Numbers&) {
       plan.row = {element_count(plan.row)};
       plan.add<nn::Flatten>();
     }},
}};

const Kind& kind_named(std::string_view name) {
  const auto found = std::ranges::find(kinds, name, &Kind::name);
  if (found != kinds.end()) return *found;
  std::string list;
  for (const Kind& kind : kinds) {
    list += fmt::format("{}{}", list.empty() ? "" : ", ", kind.name);
    if (!kind.letters.empty()) list += fmt::format("({})", kind.letters);
  }
  fail<ValueError>("the model has an unknown layer {}. The layers are {}.", io::quote(name), list);
}

Numbers read_arguments(const Kind& kind, std::string_view text) {
  if (kind.letters.empty()) {
    if (!text.empty())
      fail<ValueError>("the layer {} takes no argument, but has {}.", kind.name, io::quote(text));
    return {};
  }
  Numbers numbers;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    const std::string_view part = io::trim(text.substr(start, end - start));
    const std::optional<io::Quantity> number = io::parse_number(part, '.');
    numbers.push_back(
        number && number->unit.empty() && part.find(' ') == std::string_view::npos ? number->value : NAN);
    start = end + 1;
  }
  const auto suits = [&](double value) {
    return kind.letters == "P" ? value >= 0 && value < 1
                               : value >= 1 && value <= max_width && value == std::floor(value);
  };
  if (std::ssize(numbers) != std::ranges::count(kind.letters, ',') + 1 ||
      !std::ranges::all_of(numbers, suits)) {
    fail<ValueError>("the layer {} needs {}, but has {}.", kind.name, kind.needs, io::quote(text));
  }
  return numbers;
}

bool has_channels_last(const Shape& row) {
  return row.size() == 3 && row[2] <= most_colours && row[2] < row[0];
}

Shape with_channels(Shape row) {
  if (row.size() < 3) row.insert(row.begin(), 1);
  return row;
}

Shape channels_first(const Shape& row) {
  return has_channels_last(row) ? Shape{row[2], row[0], row[1]} : with_channels(row);
}

/// Gives flat rows their shape again, with the channels first.
void plan_images(Plan& plan, const Schema& schema) {
  const Shape& stored = schema.row_shape;
  if (schema.takes_table() || stored.empty() || stored.size() > 3) {
    fail<ValueError>(
        "conv and maxpool need arrays whose rows are (L,), (H, W), (C, H, W) or (H, W, C), but the data {}.",
        schema.takes_table() ? "is a table" : "has rows of the shape " + shape_text(stored));
  }
  const bool channels_last = has_channels_last(stored);
  Shape shape = with_channels(stored);
  plan.row = channels_first(stored);
  shape.insert(shape.begin(), -1);
  plan.makers.emplace_back([=] {
    return Item([=](const Tensor& x) {
      return channels_last ? moveaxis(reshape(x, shape), 3, 1) : reshape(x, shape);
    });
  });
}

Plan plan_network(const Schema& schema) {
  const std::vector<LayerSpec> layers = parse_layers(schema.layers);
  Plan plan{.row = {schema.inputs()}, .widest = std::max(schema.inputs(), schema.outputs())};
  const auto slides = [](const LayerSpec& layer) { return layer.name == "conv" || layer.name == "maxpool"; };
  if (std::ranges::any_of(layers, slides)) plan_images(plan, schema);
  for (const LayerSpec& layer : layers) {
    kind_named(layer.name).plan(plan, layer.arguments);
    plan.widest = std::max(plan.widest, element_count(plan.row));
  }
  plan_linear(plan, {static_cast<double>(schema.outputs())});
  if (plan.parameters > max_parameters) {
    fail<ValueError>("the model would have {:.0f} parameters, and the limit is {:.0f}. Use narrower layers.",
                     plan.parameters, max_parameters);
  }
  return plan;
}

// 0 if the network starts with another kind of layer.
int64_t linear_width_at_start(const Schema& schema) {
  const std::vector<LayerSpec> layers = parse_layers(schema.layers);
  if (layers.empty()) return schema.outputs();
  return layers[0].name == "linear" ? std::lround(layers[0].arguments[0]) : 0;
}

// The first layer takes this on, so that the weights keep their numbers.
Item for_stored_rows(const Schema& schema, const std::function<Item()>& make) {
  if (const int64_t width = linear_width_at_start(schema); width > 0) {
    const nn::Linear layer(schema.inputs(), width);
    return {layer, with_lookup(layer, schema.columns)};
  }
  Item first = make();
  first.function = [layer = first.function, expand = expander(schema.columns)](const Tensor& x) {
    return layer(expand(x));
  };
  return first;
}

}  // namespace

std::vector<LayerSpec> parse_layers(std::string_view text) {
  std::vector<LayerSpec> layers;
  while (!(text = io::trim(text)).empty()) {
    if (layers.size() == max_layers) fail<ValueError>("a model may have at most {} layers.", max_layers);
    const std::string_view name = text.substr(0, text.find_first_of(" \t\r\n(,", 1));
    const Kind& kind = kind_named(io::fold_case(name));
    text = io::trim(text.substr(name.size()));
    std::string_view argument;
    if (text.starts_with('(')) {
      const size_t close = text.find(')');
      if (close == std::string_view::npos)
        fail<ValueError>("the layer {} lacks its closing bracket.", kind.name);
      argument = io::trim(text.substr(1, close - 1));
      text = io::trim(text.substr(close + 1));
    }
    if (text.starts_with(',')) text.remove_prefix(1);
    layers.push_back({std::string(kind.name), read_arguments(kind, argument)});
  }
  return layers;
}

std::string layers_text(const std::vector<LayerSpec>& layers) {
  std::string text;
  for (const LayerSpec& layer : layers) {
    text += (text.empty() ? "" : " ") + layer.name;
    for (size_t i = 0; i < layer.arguments.size(); ++i)
      text += fmt::format("{}{}", i == 0 ? '(' : ',', layer.arguments[i]);
    if (!layer.arguments.empty()) text += ')';
  }
  return text;
}

bool holds_images(const Schema& schema) {
  constexpr int64_t least_side = 16;
  const Shape row = channels_first(schema.row_shape);
  return row.size() == 3 && row[0] <= most_colours && std::min(row[1], row[2]) >= least_side;
}

int64_t count_parameters(const Schema& schema) { return std::lround(plan_network(schema).parameters); }

int64_t widest_row(const Schema& schema) {
  // Looking up gives a row of the first layer for each such column.
  const int64_t first =
      linear_width_at_start(schema) * std::ranges::count_if(schema.columns, &Column::is_looked_up);
  return std::max(plan_network(schema).widest, first);
}

nn::Sequential build_network(const Schema& schema) {
  const nn::Sequential network;
  for (const auto& make : plan_network(schema).makers)
    network.append(network.size() == 0 && schema.looks_up() ? for_stored_rows(schema, make) : make());
  network.to(float32);  // whatever the default type is
  return network;
}

}  // namespace weft::model
