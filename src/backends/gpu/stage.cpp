#include "backends/gpu/stage.hpp"

#include <algorithm>
#include <deque>

#include "backends/gpu/panels.hpp"
#include "backends/gpu/text.hpp"

namespace weft::gpu {
namespace {

using namespace ir;

// Some of a thread's results. Indices past the domain's end are clamped, so that reading is always safe.
struct Site {
  Tile tile;
  std::vector<Texts> indices;  // of each loop of the domain
  Texts valid;
  std::array<Texts, 2> step_valid;
};

class NestWriter {
 public:
  NestWriter(Writer& out, const StagePlan& plan)
      : out_(out),
        plan_(plan),
        nest_(*plan.operation->nest()),
        t_(plan.tiling),
        m_(t_.tile[0].loop),
        n_(nest_.rank - 1) {
    if (!nest_.reductions.empty()) reduction_ = outer_reductions(nest_).at(0);
  }

  void write_by_rows() {
    out_.open("if (thread < {})", nest_.extents[0]);
    const Site site{.step_valid = {Texts(1), Texts(1)}};
    Expressions expressions(out_, nest_, plan_.inputs, site.tile);
    expressions.bind(0, {"Index(thread)"});
    for (int loop = 1; loop < nest_.rank; ++loop) {
      expressions.write(nest_.results);
      expressions.open_loop(loop, fully);
    }
    finish(expressions, site);
    for (int loop = 0; loop < nest_.rank; ++loop) out_.close();
  }

  void write(int first_thread) {
    out_.open("");
    const bool meets = t_.partials() > 1;
    out_.line("const int t = {};",
              meets || first_thread == 0
                  ? "thread"
                  : fmt::format("(thread + {}) % {}", block_threads - first_thread, block_threads));
    const bool repeats = !plan_.on_grid && (t_.blocks() > 1 || out_.sizes_as_arguments());
    const std::string part = repeats ? out_.open_loop(out_.size(t_.blocks())) : "0";
    find_block(plan_.on_grid ? "block" : part);
    if (meets) {
      write_through_scratch();
      if (repeats) out_.barrier();
    } else if (plan_.panels) {
      write_through_panels();
    } else {
      write_in_registers();
    }
    if (repeats) out_.close();
    out_.close();
  }

 private:
  std::string active() const {
    return t_.threads() < block_threads ? fmt::format("t < {}", t_.threads()) : "";
  }
  std::string lane() const { return field("t", 1, t_.lanes_k); }
  std::string thread_n() const { return field("t", t_.lanes_k, t_.threads_n); }
  std::string thread_m() const { return field("t", t_.lanes_k * t_.threads_n, t_.threads_m); }
  std::string thread_rest() const {
    return field("t", t_.lanes_k * t_.threads_n * t_.threads_m, t_.threads_rest);
  }
  std::string group() const { return field("t", t_.threads() / t_.groups_k, t_.groups_k); }
  int span_n() const { return t_.threads_n * t_.tile[1].steps; }
  int span_m() const { return t_.threads_m * t_.tile[0].steps; }
  bool is_row(int loop) const { return loop == 0 && plan_.rows_per_block > 0; }
  int64_t extent(int loop) const { return is_row(loop) ? plan_.rows_per_block : nest_.extents[loop]; }

  // The next digit of `number`, which keeps the higher ones.
  std::string take_digit(std::string& number, int64_t base) {
    if (base == 1 || number == "0") return "0";
    const std::string digit = out_.let("Index", fmt::format("Natural({}) % {}", number, out_.size(base)));
    number = out_.let("Index", fmt::format("Natural({}) / {}", number, out_.size(base)));
    return digit;
  }

  void find_block(std::string number) {
    first_n_ = fmt::format("{} * {}", take_digit(number, t_.blocks_n), span_n());
    first_m_ = fmt::format("{} * {}", take_digit(number, t_.blocks_m), span_m());
    first_rest_ = fmt::format("{} * {}", t_.blocks_rest > 1 ? number : "0", t_.threads_rest);
  }

  void place_loop(Site& site, int loop, const std::string& offset, int slot, int64_t span) {
    const Tiled tiled = slot < 0 ? Tiled{} : site.tile[slot];
    const bool fits =
        !out_.sizes_as_arguments() && extent(loop) % span == 0 && nest_.extents[loop] % extent(loop) == 0;
    const std::string end = is_row(loop) ? "row_end" : out_.size(extent(loop));
    std::string first = out_.let("Index", is_row(loop) ? "row_begin + " + offset : offset);
    if (!fits) {
      site.valid.push_back(fmt::format("{} < {}", first, end));
      first =
          out_.let("Index", fmt::format("least({}, {} - {})", first, end, tiled.divides ? tiled.steps : 1));
    }
    site.indices[loop] = {first};
    for (int step = 1; step < tiled.steps; ++step) {
      const std::string next = fmt::format("({} + {})", first, step);
      site.indices[loop].push_back(
          tiled.divides ? next : out_.let("Index", fmt::format("least({}, {} - 1)", next, end)));
      if (!tiled.divides) site.step_valid[slot][step] = fmt::format("{} < {}", next, end);
    }
  }

  // The arguments are offsets within the block's share.
  Site site_at(const Tile& tile, const std::string& rest, const std::string& m, const std::string& n) {
    Site site{tile, std::vector<Texts>(nest_.rank), {}, {Texts(tile[0].steps), Texts(tile[1].steps)}};
    if (n_ >= 0) place_loop(site, n_, first_n_ + " + " + n, 1, span_n());
    if (m_ >= 0) place_loop(site, m_, first_m_ + " + " + m, 0, span_m());
    std::vector<int> others;
    int64_t count = 1;
    for (int loop = n_ - 1; loop >= 0; --loop) {
      if (loop == m_) continue;
      others.push_back(loop);
      count *= extent(loop);
    }
    std::string number = out_.let("Index", first_rest_ + " + " + rest);
    if (count % t_.threads_rest != 0 || (out_.sizes_as_arguments() && t_.threads_rest > 1)) {
      site.valid.push_back(fmt::format("{} < {}", number, out_.size(count)));
    }
    for (const int loop : others) place_loop(site, loop, take_digit(number, extent(loop)), -1, 1);
    return site;
  }

  Site own_site() {
    return site_at(t_.tile, thread_rest(), fmt::format("{} * {}", thread_m(), t_.tile[0].steps),
                   fmt::format("{} * {}", thread_n(), t_.tile[1].steps));
  }

  Expressions& expressions_at(const Site& site) {
    Expressions& expressions = expressions_.emplace_back(out_, nest_, plan_.inputs, site.tile);
    for (int loop = 0; loop < nest_.rank; ++loop) expressions.bind(loop, site.indices[loop]);
    return expressions;
  }

  // Starts the loads that the epilogue needs, so that they arrive while the reduction runs.
  void load_ahead(Expressions& epilogue, int points) {
    const std::vector<bool> outside = outside_reductions(nest_);
    std::vector<ExprId> reads;
    for (size_t id = 0; id < outside.size(); ++id) {
      if (!outside[id] || nest_.code[id].op != Op::read) continue;
      const Read& read = nest_.read_at(id);
      if (!plan_.inputs[read.input].shared && strided_address(nest_, read).indirect.empty())
        reads.push_back(id);
    }
    if (reads.size() * points <= 32) epilogue.write(reads);
  }

  void write_reduction(Expressions& body) {
    const Reduction& reduction = nest_.reduction_at(reduction_);
    const Tiled& k = t_.tile[2];
    body.start(reduction_);
    for (const int loop : reduction.loops) {
      if (loop != k.loop) body.open_loop(loop);
    }
    const int64_t stride = int64_t{t_.lanes_k} * t_.groups_k * k.steps;
    const std::string step = out_.open_loop(out_.size(ceil_div(extent(k.loop), stride)), t_.unroll);
    std::string first = out_.let("Index", fmt::format("{} * {} + ({} * {} + {}) * {}", step, stride, group(),
                                                      t_.lanes_k, lane(), k.steps));
    std::string inside;
    if (extent(k.loop) % stride != 0 || (out_.sizes_as_arguments() && stride > k.steps)) {
      inside = fmt::format("{} < {}", first, out_.size(extent(k.loop)));
      first = out_.let("Index", fmt::format("least({}, {} - {})", first, out_.size(extent(k.loop)), k.steps));
    }
    Texts indices{first};
    for (int i = 1; i < k.steps; ++i) indices.push_back(fmt::format("({} + {})", first, i));
    body.bind(k.loop, indices);
    body.accumulate(reduction_, inside);
    for (size_t i = 0; i < reduction.loops.size(); ++i) out_.close();

    const DType dtype = nest_.code[reduction_].dtype;
    for (int distance = t_.shuffles ? t_.lanes_k / 2 : 0; distance > 0; distance /= 2) {
      for (const Point& point : body.points(reduction_)) {
        const std::string total = body.at(reduction_, point);
        out_.combine(reduction.combine, dtype, total,
                     out_.let(value_type(dtype), out_.dialect().shuffle_xor(dtype, total, distance)));
      }
    }
  }

  void write_in_registers() {
    const Guard is_active(out_, {active()});
    const Site site = own_site();
    Expressions& epilogue = expressions_at(site);
    // Lanes that shuffle must all take part, wherever they point.
    const Guard is_needed(out_, t_.shuffles ? Texts() : site.valid);
    if (reduction_ != no_expr) {
      load_ahead(epilogue, t_.tile[0].steps * t_.tile[1].steps);
      Expressions& body = expressions_at(site);
      write_reduction(body);
      for (const Point& point : body.points(reduction_))
        epilogue.at(reduction_, point) = body.at(reduction_, point);
    }
    const Guard stores(out_, t_.shuffles ? Texts{all_of(site.valid), lane() + " == 0"} : Texts());
    finish(epilogue, site);
    stores.close();
    is_needed.close();
    is_active.close();
  }

  void write_through_panels() {
    Tile tile = t_.tile;
    tile[1].steps = PanelPlan::run;
    std::vector<Site> sites;
    std::vector<Strip> strips;
    for (int done = 0; done < span_n(); done += t_.threads_n * tile[1].steps) {
      const std::string m = fmt::format("{} * {}", thread_m(), tile[0].steps);
      const std::string n = fmt::format("{} * {} + {}", thread_n(), tile[1].steps, done);
      strips.push_back({{m, n}, &expressions_at(sites.emplace_back(site_at(tile, "0", m, n)))});
    }
    reduce_through_panels(out_, plan_, {first_m_, first_n_}, strips);
    for (size_t i = 0; i < sites.size(); ++i) {
      const Guard is_valid(out_, sites[i].valid);
      finish(*strips[i].values, sites[i]);
      is_valid.close();
    }
  }

  void write_through_scratch() {
    const DType dtype = nest_.code[reduction_].dtype;
    const int results = t_.results();
    const int pitch = results + 1;
    const int turns = static_cast<int>(ceil_div(results, block_threads));
    const Storage partials{.pointer = "partials", .dtype = dtype, .shared = true};
    out_.place_in_shared(partials, plan_.scratch_offset);
    std::vector<Site> sites;
    for (int turn = 0; turn < turns; ++turn) {
      const std::string number = fmt::format("(t + {})", turn * block_threads);
      Site& site = sites.emplace_back(site_at({}, field(number, span_n() * span_m(), t_.threads_rest),
                                              field(number, span_n(), span_m()), field(number, 1, span_n())));
      if (results < block_threads) site.valid.push_back(fmt::format("t < {}", results));
      load_ahead(expressions_at(site), turns);
    }

    const Guard is_active(out_, {active()});
    Expressions& body = expressions_at(own_site());
    write_reduction(body);
    const Guard leads(out_, {t_.shuffles ? lane() + " == 0" : ""});
    const std::string partial =
        t_.shuffles ? group() : fmt::format("({} * {} + {})", group(), t_.lanes_k, lane());
    const std::string first = out_.let(
        "int", fmt::format("{} * {} + ({} * {} + {} * {}) * {} + {} * {}", partial, pitch, thread_rest(),
                           span_m(), thread_m(), t_.tile[0].steps, span_n(), thread_n(), t_.tile[1].steps));
    for (int m = 0; m < t_.tile[0].steps; ++m) {
      for (int n = 0; n < t_.tile[1].steps; ++n)
        out_.store(partials, fmt::format("{} + {}", first, m * span_n() + n),
                   {body.at(reduction_, {m, n, 0})});
    }
    leads.close();
    is_active.close();
    out_.barrier();

    for (int turn = 0; turn < turns; ++turn) {
      const Guard is_valid(out_, sites[turn].valid);
      const std::string own = fmt::format("t + {}", turn * block_threads);
      const std::string total = out_.variable(value_type(dtype), out_.element(partials, own));
      expressions_[turn].at(reduction_, {}) = total;
      const std::string i = out_.open_loop(std::to_string(t_.partials() - 1), fully);
      out_.combine(nest_.reduction_at(reduction_).combine, dtype, total,
                   out_.let(value_type(dtype),
                            out_.element(partials, fmt::format("({} + 1) * {} + {}", i, pitch, own))));
      out_.close();
      finish(expressions_[turn], sites[turn]);
      is_valid.close();
    }
  }

  // Every result is computed before any is stored, since an output may be an input.
  void finish(Expressions& epilogue, const Site& site) {
    epilogue.write(nest_.results);
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      for (const Storage& storage : plan_.outputs[i]) store(epilogue, site, nest_.results[i], storage);
    }
  }

  void store(Expressions& epilogue, const Site& site, ExprId result, const Storage& storage) {
    const Shape strides = row_major_strides(nest_.domain());
    const auto most = static_cast<int>(std::max<int64_t>(storage.alignment / itemsize(storage.dtype), 1));
    const int width = site.tile[1].divides ? std::min(site.tile[1].steps, most) : 1;
    for (int m = 0; m < site.tile[0].steps; ++m) {
      for (int n = 0; n < site.tile[1].steps; n += width) {
        std::string address = nest_.rank == 0 ? "0" : epilogue.index(n_, {m, n, 0});
        for (int loop = 0; loop < n_; ++loop)
          address += fmt::format(" + {} * {}", epilogue.index(loop, {m, n, 0}), out_.size(strides[loop]));
        Texts values(width);
        for (int i = 0; i < width; ++i) values[i] = epilogue.at(result, {m, n + i, 0});
        out_.store(storage, address, values,
                   all_of({storage.guarded ? "sound" : "", site.step_valid[0][m], site.step_valid[1][n]}));
      }
    }
  }

  Writer& out_;
  const StagePlan& plan_;
  const Nest& nest_;
  const Tiling& t_;
  int m_, n_;
  ExprId reduction_ = no_expr;
  std::string first_n_, first_m_, first_rest_;
  std::deque<Expressions> expressions_;
};

}  // namespace

int64_t StagePlan::scratch_bytes() const {
  if (panels) return panels->shared_bytes;
  if (tiling.partials() == 1) return 0;
  const Nest& nest = *operation->nest();
  return round_up(int64_t{tiling.partials()} * (tiling.results() + 1) *
                      itemsize(nest.code[outer_reductions(nest).at(0)].dtype),
                  16);
}

void write_nest(Writer& out, const StagePlan& plan, int first_thread) {
  NestWriter writer(out, plan);
  plan.thread_per_row ? writer.write_by_rows() : writer.write(first_thread);
}

}  // namespace weft::gpu
