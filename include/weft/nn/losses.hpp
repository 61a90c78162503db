// More losses, as functions and as modules. A reduction is "mean", "sum" or "none".
//
// An input and its target have one shape, unless the target holds labels. A weight broadcasts to that shape.
#pragma once

#include "weft/nn/applying.hpp"

namespace weft::nn {
namespace functional {

struct WeightedLossOptions {
  Tensor weight;
  std::string reduction = "mean";
};
/// |input - target|. With weights, the mean divides by their sum.
Tensor l1_loss(const Tensor& input, const Tensor& target, const WeightedLossOptions& options = {});

struct HuberOptions {
  std::string reduction = "mean";
  double delta = 1;
  Tensor weight;
};
/// Half the squared error up to `delta`, and a line beyond it.
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options = {});

struct SmoothL1Options {
  std::string reduction = "mean";
  double beta = 1;
};
/// `huber_loss` with delta = beta, divided by beta.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1Options& options = {});

/// `input` holds probabilities, whose logarithms are limited to -100. One outside [0, 1] gives NaN.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const WeightedLossOptions& options = {});

struct BinaryLogitsOptions {
  Tensor weight;
  std::string reduction = "mean";
  Tensor pos_weight;  ///< of the positive examples
};
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryLogitsOptions& options = {});

struct NllOptions {
  Tensor weight;  ///< of each class
  int64_t ignore_index = -100;
  std::string reduction = "mean";
};
/// `input` holds log-probabilities of shape (C,), (N, C) or (N, C, ...), and `target` integer labels, without
/// the axis C. With every label ignored, the loss is 0.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllOptions& options = {});

struct KlDivOptions {
  std::string reduction = "mean";  ///< or "batchmean": the sum, divided by the size of the first axis
  bool log_target = false;
};
/// target * (log(target) - input), where `input` holds log-probabilities.
Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

struct PoissonOptions {
  bool log_input = true;
  bool full = false;  ///< adds Stirling's approximation of log(target!)
  double eps = 1e-8;
  std::string reduction = "mean";
};
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, const PoissonOptions& options = {});

struct HingeOptions {
  double margin = 1;
  std::string reduction = "mean";
};
/// x where the target is 1, and max(0, margin - x) where it is -1.
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, const HingeOptions& options = {});

struct MarginRankingOptions {
  double margin = 0;
  std::string reduction = "mean";
};
/// max(0, margin - target * (input1 - input2)).
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           const MarginRankingOptions& options = {});

struct MultiMarginOptions {
  int64_t p = 1;  ///< or 2
  double margin = 1;
  Tensor weight;  ///< of each class
  std::string reduction = "mean";
};
/// The hinge loss for many classes: the sum of max(0, margin - x[label] + x[other])^p, divided by C.
Tensor multi_margin_loss(const Tensor& input, const Tensor& target, const MultiMarginOptions& options = {});

struct FocalOptions {
  double gamma = 2;
  Tensor weight;  ///< of each class
  int64_t ignore_index = -100;
  std::string reduction = "mean";
};
/// `cross_entropy` of logits, with the term of a class of probability p multiplied by (1 - p)^gamma.
Tensor focal_loss(const Tensor& input, const Tensor& target, const FocalOptions& options = {});

struct BinaryFocalOptions {
  double gamma = 2;
  std::optional<double> alpha;  ///< weighs the positive examples, and 1 - alpha the others
  std::string reduction = "mean";
};
/// The same for `binary_cross_entropy_with_logits`.
Tensor binary_focal_loss(const Tensor& input, const Tensor& target, const BinaryFocalOptions& options = {});

struct DiceOptions {
  double smooth = 1;
  std::string reduction = "mean";
};
/// 1 - (2 sum(x y) + smooth) / (sum(x^2) + sum(y^2) + smooth) for each sample of probabilities (N, ...). A
/// vector is one sample.
Tensor dice_loss(const Tensor& input, const Tensor& target, const DiceOptions& options = {});

struct CtcOptions {
  int64_t blank = 0;
  std::string reduction = "mean";  ///< the mean first divides each loss by its target's length
  bool zero_infinity = false;      ///< whether a target that no alignment gives has the loss 0
};
/// Connectionist temporal classification. `log_probs` is (T, N, C) or (T, C), with time first as in PyTorch.
/// `targets` is (N, S), or all of them joined in one vector.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

}  // namespace functional

struct FocalLoss : detail::Applying<FocalLoss, functional::focal_loss, functional::FocalOptions> {
  explicit FocalLoss(const functional::FocalOptions& options = {}) : Applying("FocalLoss", "", options) {}
};

struct BinaryFocalLoss
    : detail::Applying<BinaryFocalLoss, functional::binary_focal_loss, functional::BinaryFocalOptions> {
  explicit BinaryFocalLoss(const functional::BinaryFocalOptions& options = {})
      : Applying("BinaryFocalLoss", "", options) {}
};

struct DiceLoss : detail::Applying<DiceLoss, functional::dice_loss, functional::DiceOptions> {
  explicit DiceLoss(const functional::DiceOptions& options = {}) : Applying("DiceLoss", "", options) {}
};

struct CTCLoss : detail::Applying<CTCLoss, functional::ctc_loss, functional::CtcOptions> {
  explicit CTCLoss(const functional::CtcOptions& options = {}) : Applying("CTCLoss", "", options) {}
};

struct MSELoss : detail::Applying<MSELoss, functional::mse_loss, functional::LossOptions> {
  explicit MSELoss(const functional::LossOptions& options = {}) : Applying("MSELoss", "", options) {}
};

struct CrossEntropyLoss
    : detail::Applying<CrossEntropyLoss, functional::cross_entropy, functional::CrossEntropyOptions> {
  explicit CrossEntropyLoss(const functional::CrossEntropyOptions& options = {})
      : Applying("CrossEntropyLoss", "", options) {}
};

struct L1Loss : detail::Applying<L1Loss, functional::l1_loss, functional::WeightedLossOptions> {
  explicit L1Loss(const functional::WeightedLossOptions& options = {}) : Applying("L1Loss", "", options) {}
};

struct HuberLoss : detail::Applying<HuberLoss, functional::huber_loss, functional::HuberOptions> {
  explicit HuberLoss(const functional::HuberOptions& options = {}) : Applying("HuberLoss", "", options) {}
};

struct SmoothL1Loss
    : detail::Applying<SmoothL1Loss, functional::smooth_l1_loss, functional::SmoothL1Options> {
  explicit SmoothL1Loss(const functional::SmoothL1Options& options = {})
      : Applying("SmoothL1Loss", "", options) {}
};

struct BCELoss
    : detail::Applying<BCELoss, functional::binary_cross_entropy, functional::WeightedLossOptions> {
  explicit BCELoss(const functional::WeightedLossOptions& options = {}) : Applying("BCELoss", "", options) {}
};

struct BCEWithLogitsLoss : detail::Applying<BCEWithLogitsLoss, functional::binary_cross_entropy_with_logits,
                                            functional::BinaryLogitsOptions> {
  explicit BCEWithLogitsLoss(const functional::BinaryLogitsOptions& options = {})
      : Applying("BCEWithLogitsLoss", "", options) {}
};

struct NLLLoss : detail::Applying<NLLLoss, functional::nll_loss, functional::NllOptions> {
  explicit NLLLoss(const functional::NllOptions& options = {}) : Applying("NLLLoss", "", options) {}
};

struct KLDivLoss : detail::Applying<KLDivLoss, functional::kl_div, functional::KlDivOptions> {
  explicit KLDivLoss(const functional::KlDivOptions& options = {}) : Applying("KLDivLoss", "", options) {}
};

struct PoissonNLLLoss
    : detail::Applying<PoissonNLLLoss, functional::poisson_nll_loss, functional::PoissonOptions> {
  explicit PoissonNLLLoss(const functional::PoissonOptions& options = {})
      : Applying("PoissonNLLLoss", "", options) {}
};

struct HingeEmbeddingLoss
    : detail::Applying<HingeEmbeddingLoss, functional::hinge_embedding_loss, functional::HingeOptions> {
  explicit HingeEmbeddingLoss(const functional::HingeOptions& options = {})
      : Applying("HingeEmbeddingLoss", "", options) {}
};

struct MarginRankingLoss
    : detail::Applying<MarginRankingLoss, functional::margin_ranking_loss, functional::MarginRankingOptions> {
  explicit MarginRankingLoss(const functional::MarginRankingOptions& options = {})
      : Applying("MarginRankingLoss", "", options) {}
};

struct MultiMarginLoss
    : detail::Applying<MultiMarginLoss, functional::multi_margin_loss, functional::MultiMarginOptions> {
  explicit MultiMarginLoss(const functional::MultiMarginOptions& options = {})
      : Applying("MultiMarginLoss", "", options) {}
};

}  // namespace weft::nn
