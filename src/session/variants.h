#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "session/access.h"
#include "session/runner.h"

namespace ferrule {

// A session's Runners. The usual one is compiled on two assumptions that hardly any caller breaks, and the first run
// that does break one compiles a variant:
// - Optional inputs keep their defaults, which can then be folded and packed. Old exporters list every weight as one.
// - Inputs that are declared with an empty shape are scalars. ONNX Runtime takes any shape there, and keeps it.
class Variants {
 public:
  // Compiles the usual Runner. The signatures and the workers must outlive this.
  Variants(Model model, const SessionOptions& options, const SessionExtras& extras, const Signature& inputs,
           const Signature& outputs, Workers& workers);
  ~Variants();
  Variants(const Variants&) = delete;
  Variants& operator=(const Variants&) = delete;

  // The model's outputs, with what inference adds to their declared types.
  const List<ValueInfo>& described_outputs() const { return described_outputs_; }

  const List<PlacedNode>& placement() const { return placement_; }
  const Runner& usual() const { return *usual_; }
  Runner& runner_for(std::span<const NamedValue> inputs);
  void free_idle_frames() noexcept;

 private:
  // What a variant takes a declared scalar to be.
  struct Form {
    size_t rank = 0;
    bool has_one_element = true;
    bool operator==(const Form&) const = default;
  };
  struct Variant {
    bool overrides_defaults;
    // For each of scalars_. Unset, the variant takes any shapes.
    std::optional<std::vector<Form>> forms;
    std::unique_ptr<Runner> own_runner{};
    Runner* runner = nullptr;
  };

  bool overrides_a_default(std::span<const NamedValue> inputs) const;
  Form form_of(size_t input, std::span<const NamedValue> inputs) const;
  bool fits(const Variant& variant, bool overrides_defaults, std::span<const NamedValue> inputs) const;
  Runner& find_or_compile(bool overrides_defaults, std::span<const NamedValue> inputs);
  void compile(Variant& variant);
  // `first` is set for the usual Runner, which also fills in what the session says of itself.
  std::unique_ptr<Runner> make_runner(Model& model, bool overrides_defaults, const SessionOptions& options,
                                      const SessionExtras* first = nullptr);

  const Signature& inputs_;
  const Signature& outputs_;
  Workers& workers_;
  const Backends devices_;
  const bool optimizes_;
  const bool folds_defaults_;
  // Those of the options that still count when a run compiles a variant.
  const SessionOptions later_options_;
  List<ValueInfo> described_outputs_;
  List<PlacedNode> placement_;
  std::unique_ptr<Runner> usual_;

  // The model as it was read, where a variant may be needed.
  std::optional<Model> original_;
  // The declared scalars whose rank the usual Runner relies on.
  std::vector<size_t> scalars_;
  // Filled from the front and never changed, so runs read it without a lock. The last two take any shapes.
  std::array<std::atomic<Variant*>, 10> variants_{};
};

}  // namespace ferrule
