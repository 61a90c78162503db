// What each command is given.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <variant>
#include <vector>

#include "weft/error.hpp"

namespace weft::cli {

/// A wrong call, as opposed to bad data.
struct UsageError : Error {
  using Error::Error;
};

/// Results go to `out`, and all else to `err`.
struct Console {
  std::ostream& out;
  std::ostream& err;
};

/// What is not given comes from the run that is resumed, or else suits the data.
struct TrainArguments {
  std::string data;
  std::optional<std::string> target;
  std::vector<std::string> columns;  // NAME=ROLE
  std::optional<std::string> model;
  std::optional<std::string> test;
  std::optional<double> holdout;
  std::optional<int64_t> epochs;
  std::optional<int64_t> batch_size;
  std::optional<double> lr;
  std::optional<std::string> optimizer;
  std::string device = "auto";
  std::optional<int64_t> seed;
  std::optional<std::string> out;
  std::optional<double> save_every;
  bool resume = false;
  bool overwrite = false;
  std::optional<std::string> encoding;
  std::optional<std::string> plot;
  bool json = false;
};

struct PredictArguments {
  std::string model;
  std::string data;
  std::optional<std::string> out;
  bool overwrite = false;
  std::optional<std::string> encoding;
  std::string device = "auto";
};

struct ExportArguments {
  std::string model;
  std::string out;
  bool overwrite = false;
};

struct DevicesArguments {
  bool json = false;
};

struct CacheArguments {
  bool clear = false;
};

/// The help or the version.
struct Text {
  std::string text;
};

using Command =
    std::variant<Text, TrainArguments, PredictArguments, ExportArguments, DevicesArguments, CacheArguments>;

/// A UsageError for a wrong call.
Command parse_arguments(const std::vector<std::string>& arguments);

void execute(TrainArguments arguments, const Console& console);
void execute(const PredictArguments& arguments, const Console& console);
void execute(const ExportArguments& arguments, const Console& console);
void execute(const DevicesArguments& arguments, const Console& console);
void execute(const CacheArguments& arguments, const Console& console);

}  // namespace weft::cli
