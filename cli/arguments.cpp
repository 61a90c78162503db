#include <CLI/CLI.hpp>
#include <cmath>

#include "commands.hpp"
#include "core/check.hpp"
#include "model/network.hpp"
#include "weft/device.hpp"

namespace weft::cli {
namespace {

// Left to itself, the parser takes an empty value for a missing option.
template <class T>
CLI::Option* add(CLI::App& app, const std::string& name, const std::string& kind, std::optional<T>& value,
                 const std::string& help) {
  return app.add_option_function<T>(
                name, [&value](const T& given) { value = given; }, help)
      ->option_text(kind);
}

void add_device(CLI::App& app, std::string& device, const std::string& usual) {
  app.add_option("--device", device,
                 "cpu, cuda, cuda:N, vulkan, metal or auto (default: WEFT_DEVICE, or else " + usual + ")")
      ->envname("WEFT_DEVICE")
      ->option_text("NAME");
}

void add_encoding(CLI::App& app, std::optional<std::string>& encoding) {
  add(app, "--encoding", "NAME", encoding,
      "A table's encoding, such as SHIFT_JIS or WINDOWS-1251 (default: from its text)");
}

CLI::App* add_train(CLI::App& app, TrainArguments& arguments) {
  CLI::App& train = *app.add_subcommand("train", "Train a network and report how well it does on test rows");
  train
      .add_option("DATA", arguments.data,
                  "A table (CSV, TSV or JSON Lines), an .npz, or a folder of IDX files or of images by class")
      ->required();
  add(train, "--target", "COLUMN", arguments.target, "The column to predict (default: the last)");
  train.add_option("--column", arguments.columns, "A column's role: ignore, number, category or date")
      ->allow_extra_args(false)
      ->option_text("NAME=ROLE");
  add_encoding(train, arguments.encoding);
  add(train, "--model", "SPEC", arguments.model,
      "The hidden layers, such as \"linear(64) gelu dropout(0.1)\"");
  add(train, "--test", "DATA", arguments.test, "Data to test on");
  add(train, "--holdout", "FRACTION", arguments.holdout,
      "The share of rows kept for the test (default: 0.2)");
  add(train, "--epochs", "N", arguments.epochs, "Passes over the data; with --resume, the total");
  add(train, "--batch-size", "N", arguments.batch_size, "Rows in each step");
  add(train, "--lr", "X", arguments.lr, "The learning rate at the start");
  add(train, "--optimizer", "NAME", arguments.optimizer, "adamw (default), adam or sgd")
      ->check(CLI::IsMember({"adamw", "adam", "sgd"}));
  add_device(train, arguments.device, "auto");
  add(train, "--seed", "N", arguments.seed, "For the weights, the holdout and the shuffling (default: 0)");
  add(train, "--out", "MODEL", arguments.out, "Save the model here, also from time to time while it trains");
  add(train, "--save-every", "SECONDS", arguments.save_every,
      "The time between those saves (default: 20 times that of a save, and 1 or more)");
  train.add_flag("--resume", arguments.resume, "Go on from the model that --out names");
  train.add_flag("--overwrite", arguments.overwrite, "Let --out and --plot replace a file that exists");
  add(train, "--plot", "FILE.svg", arguments.plot, "Draw the loss of each epoch");
  train.add_flag("--json", arguments.json, "Print the result as one JSON object");
  return &train;
}

CLI::App* add_predict(CLI::App& app, PredictArguments& arguments) {
  CLI::App& predict =
      *app.add_subcommand("predict", "Run a saved model and write a CSV row for each input row");
  predict.add_option("MODEL", arguments.model, "A model that `weft train --out` saved")->required();
  predict.add_option("DATA", arguments.data, "Data of the kind that it was trained on")->required();
  add(predict, "--out", "FILE.csv", arguments.out, "Write here instead of to standard output");
  predict.add_flag("--overwrite", arguments.overwrite,
                   "Let --out replace a file that does not hold earlier predictions");
  add_encoding(predict, arguments.encoding);
  add_device(predict, arguments.device, "cpu");
  return &predict;
}

CLI::App* add_export(CLI::App& app, ExportArguments& arguments) {
  CLI::App& command = *app.add_subcommand("export", "Write a saved model as ONNX, with its scaling");
  command.add_option("MODEL", arguments.model, "A model that `weft train --out` saved")->required();
  command.add_option("OUT", arguments.out, "The file to write, such as model.onnx")->required();
  command.add_flag("--overwrite", arguments.overwrite, "Replace a file that exists");
  return &command;
}

void check_device(const std::string& name) {
  if (name != "auto") static_cast<void>(Device(name));
}

void check_encoding(const std::optional<std::string>& name) {
  if (name && !io::is_encoding(*name))
    fail<UsageError>("--encoding {} is not known. `iconv -l` lists the names.", io::quote(*name));
}

void check_train(const TrainArguments& arguments) {
  constexpr int64_t most = 1'000'000'000;
  for (const auto& [name, count] :
       {std::pair("--epochs", arguments.epochs), {"--batch-size", arguments.batch_size}}) {
    if (count && (*count < 1 || *count > most))
      fail<UsageError>("{} must be from 1 to {}, not {}.", name, most, *count);
  }
  if (arguments.lr && !(*arguments.lr > 0 && std::isfinite(*arguments.lr))) {
    fail<UsageError>("--lr must be a positive number, not {}.", *arguments.lr);
  }
  if (arguments.holdout && !(*arguments.holdout >= 0 && *arguments.holdout < 1)) {
    fail<UsageError>("--holdout must be at least 0 and below 1, such as 0.2, not {}.", *arguments.holdout);
  }
  if (arguments.test && arguments.holdout) fail<UsageError>("give either --test or --holdout, not both.");
  if (arguments.resume && !arguments.out) fail<UsageError>("--resume needs --out, the model to go on from.");
  if (arguments.save_every && !(arguments.out && *arguments.save_every >= 0)) {
    fail<UsageError>("--save-every needs --out, and 0 or more seconds.");
  }
  if (arguments.model) model::parse_layers(*arguments.model);
  check_encoding(arguments.encoding);
  check_device(arguments.device);
}

}  // namespace

Command parse_arguments(const std::vector<std::string>& arguments) {
  TrainArguments train;
  PredictArguments predict;
  ExportArguments exported;
  DevicesArguments devices;
  CLI::App app("Trains neural networks on tables and images, on the CPU or a GPU.", "weft");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.require_subcommand(0, 1);
  const CLI::App* train_command = add_train(app, train);
  const CLI::App* predict_command = add_predict(app, predict);
  const CLI::App* export_command = add_export(app, exported);
  CLI::App* devices_command = app.add_subcommand("devices", "List the devices, and why any cannot be used");
  devices_command->add_flag("--json", devices.json, "Print them as JSON");
  CLI::App* cache_command =
      app.add_subcommand("cache", "Show where compiled kernels are kept, and their size");
  const CLI::App* clear_command = cache_command->add_subcommand("clear", "Remove them");
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
    if (*train_command) {
      check_train(train);
      return train;
    }
    if (*predict_command) {
      check_encoding(predict.encoding);
      check_device(predict.device);
      return predict;
    }
    if (*export_command) return exported;
    if (*devices_command) return devices;
    if (*cache_command) return CacheArguments{.clear = clear_command->parsed()};
  } catch (const CLI::CallForHelp&) {
    return Text{app.help()};
  } catch (const CLI::CallForVersion& version) {
    return Text{std::string(version.what()) + '\n'};
  } catch (const CLI::ParseError& error) {
    const auto used = app.get_subcommands();
    fail<UsageError>("{}. See `weft {}--help`.", error.what(), used.empty() ? "" : used[0]->get_name() + ' ');
  } catch (const ValueError& error) {
    throw UsageError(error.what());
  }
  fail<UsageError>("give a command: train, predict, export, devices or cache. See `weft --help`.");
}

}  // namespace weft::cli
