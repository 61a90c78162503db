#include "io/json.hpp"

#include <nlohmann/json.hpp>
#include <unordered_set>

#include "core/check.hpp"
#include "io/file.hpp"
#include "io/text.hpp"

namespace weft::io {
namespace {

// The parser's own callbacks would take quadratic time in the number of objects.
class LimitChecker final : public nlohmann::json_sax<nlohmann::json> {
 public:
  LimitChecker(const std::string& path, std::string_view what, const JsonLimits& limits)
      : path_(path), what_(what), limits_(limits) {}

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  bool key(string_t& name) override {
    if (depth_ != 1) return true;
    if (!keys_.insert(name).second) refuse(fmt::format("lists {} twice", quote(name)));
    if (std::ssize(keys_) > limits_.keys)
      refuse(fmt::format("is over the limit of {} entries", limits_.keys));
    return true;
  }

 private:
  bool count() {
    if (++values_ > limits_.values) refuse(fmt::format("is over the limit of {} values", limits_.values));
    return true;
  }
  bool enter() {
    if (++depth_ > limits_.depth) refuse(fmt::format("is nested more than {} deep", limits_.depth));
    return count();
  }
  bool leave() { return --depth_ >= 0; }
  [[noreturn]] void refuse(std::string_view cause) const {
    damaged(path_, fmt::format("{} {}.", what_, cause));
  }

  const std::string& path_;
  std::string_view what_;
  JsonLimits limits_;
  int depth_ = 0;
  int64_t values_ = 0;
  std::unordered_set<std::string> keys_;
};

}  // namespace

nlohmann::json parse_json(const std::string& path, std::string_view what, std::string_view text,
                          const JsonLimits& limits) {
  LimitChecker checker(path, what, limits);
  // Malformed text stops the check at the very place where the parser will raise.
  nlohmann::json::sax_parse(text, &checker);
  return nlohmann::json::parse(text);
}

}  // namespace weft::io
