#include "backends/cuda/cudnn/session.hpp"

#include "backends/cuda/cublas/blas.hpp"
#include "backends/cuda/driver/nvrtc.hpp"
#include "core/check.hpp"

namespace weft::cuda {

std::string Cudnn::describe(const Library& library, int status) {
  std::array<char, 2048> account{};
  reinterpret_cast<void (*)(char*, size_t)>(library.symbol("cudnnGetLastErrorString"))(account.data(),
                                                                                       account.size() - 1);
  const char* name = reinterpret_cast<const char* (*)(int)>(library.symbol("cudnnGetErrorString"))(status);
  return account[0] == '\0' ? name : fmt::format("{} ({})", name, account.data());
}

Found find_cudnn(const Card& card) {
  return find_library({"cuDNN", "cudnn", "nvidia-cudnn", 9, "<9.11"}, card,
                      [&](const std::string& path, int) {
                        const Cudnn library(path);
                        check_cuda_version(library.cuda_version.status() / 1000, card);
                        const int version = library.version.status();
                        if (version >= 91100 && card.architecture < turing)
                          fail<DeviceError>("cuDNN 9.11 and later do not support sm_{}", card.architecture);
                        return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
                      });
}

namespace dnn {

Session::Session(const Found& found, const Card& card)
    : Cudnn(found.path), name("cuDNN " + found.version), path(found.path), card_name(card.name) {
  // cuDNN opens these by name, which fails in a folder that the system's loader does not search.
  if (const Found blas = find_cublaslt(card); !blas.path.empty()) Library{blas.path};
  load_nvrtc(find_nvrtc(card));
  create(&planning);
  create(&launching);
}

const Session* LazySession::get() {
  std::call_once(sought_, [&] {
    const Found found = find_cudnn(context_.card());
    if (found.path.empty()) return;
    const Context::Scope scope(context_);
    try {
      session_ = std::make_unique<Session>(found, context_.card());
    } catch (const DeviceError& error) {
      fmt::print(stderr, "weft: {} did not start, so weft's own kernels will run: {}\n", found.path,
                 error.what());
    }
  });
  return session_.get();
}

}  // namespace dnn
}  // namespace weft::cuda
