// Shared libraries that are opened at run time, so that one build runs with or without them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::dynamic {

/// Never closed: such libraries leave threads and exit handlers behind.
class Library {
 public:
  /// Takes a path, or a name for the system's loader. Raises DeviceError with the loader's reason.
  explicit Library(const std::string& file);

  /// Raises DeviceError if there is no such symbol.
  void* symbol(const char* name) const;
  bool has(const char* name) const;

 private:
  std::string file_;
  void* handle_;
};

/// The file of a library that the process has already loaded; empty if there is none.
std::string loaded_library_path(const std::string& name);

/// The paths that match a shell pattern, sorted.
std::vector<std::string> paths_matching(const std::string& pattern);
/// The entries of an environment variable such as PATH, without empty ones.
std::vector<std::string> folders_in(const char* variable);
/// Where the system, or Homebrew, installs libraries.
std::vector<std::string> system_folders();

/// Puts a library's status code into words.
using Describe = std::string (*)(const Library& library, int status);

[[noreturn]] void raise_failed_call(std::string_view function, std::string_view reason);

/// A C function that returns 0 for success. Enumerations are passed as int.
template <class... Args>
class Function {
 public:
  Function(const Library& library, const char* name, Describe describe)
      : library_(&library),
        name_(name),
        describe_(describe),
        address_(reinterpret_cast<int (*)(Args...)>(library.symbol(name))) {}

  /// Raises DeviceError on failure.
  void operator()(Args... args) const { check(status(args...)); }
  int status(Args... args) const { return address_(args...); }
  void check(int status) const {
    if (status != 0) raise_failed_call(name_, describe_(*library_, status));
  }

 private:
  const Library* library_;
  const char* name_;
  Describe describe_;
  int (*address_)(Args...);
};

/// The base of a struct that lists a library's functions: `Function<unsigned> init = bind("cuInit");`.
class Functions {
 public:
  Functions(const Functions&) = delete;
  Functions& operator=(const Functions&) = delete;

 protected:
  struct Binding {
    const Functions& owner;
    const char* name;

    template <class... Args>
    operator Function<Args...>() const {
      return {owner.library_, name, owner.describe_};
    }
  };

  Functions(const std::string& file, Describe describe) : library_(file), describe_(describe) {}
  ~Functions() = default;

  Binding bind(const char* name) const { return {*this, name}; }
  const Library& library() const { return library_; }

 private:
  Library library_;
  Describe describe_;
};

}  // namespace weft::dynamic
