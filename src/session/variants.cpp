#include "session/variants.h"

#include <algorithm>
#include <unordered_set>

#include "base/memory.h"
#include "base/parts.h"
#include "cpu/backend.h"
#include "placement/placement.h"
#include "session/compile.h"
#include "session/placing.h"
#include "session/precision.h"

namespace ferrule {
namespace {

// A variant needs the original weights, which beside the packed ones double a session's memory. Larger models do not
// pay that for their scalars, and take tensors of one element as scalars instead.
constexpr size_t kMostBytesKeptForScalars = size_t{64} << 20;

// Whether a value only chooses branches, as Silero's sample rate does, so that no rewrite depends on its rank.
bool only_chooses_branches(const EdgePtr& input) {
  constexpr std::string_view kElementwise[] = {
      "Add",      "And",  "Cast",        "Div", "Equal", "Greater", "GreaterOrEqual",
      "Identity", "Less", "LessOrEqual", "Mul", "Not",   "Or",      "Sub"};
  std::unordered_set<const Edge*> seen;
  for (std::vector<const Edge*> open{input.get()}; !open.empty();) {
    const Edge* edge = open.back();
    open.pop_back();
    for (const Use& use : edge->uses()) {
      if (use.node->is("If")) continue;
      if (std::ranges::none_of(kElementwise, [&](std::string_view type) { return use.node->is(type); })) return false;
      if (seen.insert(use.node->output().get()).second) open.push_back(use.node->output().get());
    }
  }
  return true;
}

size_t weight_bytes(Graph& graph) {
  std::unordered_set<const Edge*> seen;
  for (const EdgePtr& input : graph.inputs()) seen.insert(input.get());
  size_t bytes = 0;
  for_each_node(graph, [&](Node& node) {
    for (const EdgePtr& input : node.inputs()) {
      if (!input || input->producer() != nullptr || !seen.insert(input.get()).second) continue;
      const std::optional<Shape> shape = input->fact.shape();
      if (shape) bytes += static_cast<size_t>(shape->element_count()) * element_size(input->fact.dtype);
    }
  });
  return bytes;
}

// An empty default is a place for a LoRA adapter's weights. It is there to be overridden, and costs a run nothing.
bool has_defaults_to_fold(const Model& model) {
  return std::ranges::any_of(model.defaults, [](const auto& entry) { return entry.second.size() > 0; });
}

Model copy_of_model(const Model& model) {
  Model copy{.info = model.info, .defaults = model.defaults, .path = model.path};
  copy_graph(*model.graph, *copy.graph);
  return copy;
}

}  // namespace

Variants::Variants(Model model, const SessionOptions& options, const SessionExtras& extras, const Signature& inputs,
                   const Signature& outputs, Workers& workers)
    : inputs_(inputs),
      outputs_(outputs),
      workers_(workers),
      devices_(extras.devices),
      optimizes_(options.optimize),
      folds_defaults_(optimizes_ && has_defaults_to_fold(model)),
      later_options_{.optimize = options.optimize,
                     .precision = chosen_precision(options.precision),
                     .rewrite = options.rewrite,
                     .cpu_fallback = options.cpu_fallback} {
  if (!devices_.empty()) require_part(BuildPart::Devices);
  name_output_sizes(model);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const EdgePtr& input = model.graph->inputs()[index];
    if (!input->fact.has_rank(0)) continue;
    if (devices_.empty() && only_chooses_branches(input)) {
      input->fact.dims.reset();
    } else {
      scalars_.push_back(index);
    }
  }
  if (folds_defaults_ || (!scalars_.empty() && weight_bytes(*model.graph) <= kMostBytesKeptForScalars)) {
    // First, so that the two share one copy.
    load_weights(model);
    original_ = copy_of_model(model);
  }
  usual_ = make_runner(model, false, options, &extras);
}

Variants::~Variants() {
  for (const Variant* variant : variants_) delete variant;
}

std::unique_ptr<Runner> Variants::make_runner(Model& model, bool overrides_defaults, const SessionOptions& options,
                                              const SessionExtras* first) {
  Graph& graph = *model.graph;
  const bool fixes_defaults = folds_defaults_ && !overrides_defaults;
  const auto is_early = [](const std::shared_ptr<const Backend>& device) { return device->takes_written_nodes(); };
  const auto settle_placement = [&] {
    if (!options.cpu_fallback) refuse_cpu_work(graph);
    if (first != nullptr) placement_ = list_placement(graph);
  };

  const bool has_early = std::ranges::any_of(devices_, is_early);
  const bool has_late = !std::ranges::all_of(devices_, is_early);
  if (has_early && fixes_defaults) fix_defaults(model);
  if (has_early || !options.cpu_fallback || (first != nullptr && (first->lists_placement || first->on_taken))) {
    take_written_nodes(model, options, devices_);
    if (!has_late) settle_placement();
    if (first != nullptr && first->on_taken) first->on_taken(model);
  }

  analyze(graph);
  if (first != nullptr) described_outputs_ = ferrule::described_outputs(model);
  if (fixes_defaults) fix_defaults(model);
  if (optimizes_) rewrite(graph, options);
  for (const std::shared_ptr<const Backend>& device : devices_) device->lower(graph, workers_);
  if (has(BuildPart::Devices) && has_late) {
    settle_placement();
    cpu::CpuBackend(chosen_precision(options.precision)).tune(graph, workers_);
  } else if (optimizes_) {
    lower_to_cpu(graph, options, workers_);
  }
  for_each_node(graph, [](Node& node) {
    if (node.spec != nullptr && node.spec->finish)
      with_context([&] { return to_string(node); }, [&] { node.spec->finish(node); });
  });
  if (has(BuildPart::Devices) && !devices_.empty()) placement::add_copies(model);

  auto runner = std::make_unique<Runner>(model, inputs_, outputs_, workers_);
  for (const std::shared_ptr<const Backend>& device : devices_) device->finish_loading();
  return runner;
}

Runner& Variants::runner_for(std::span<const NamedValue> inputs) {
  if (!original_) return *usual_;
  const bool overrides = overrides_a_default(inputs);
  const auto is_scalar = [&](size_t input) { return form_of(input, inputs) == Form(); };
  return !overrides && std::ranges::all_of(scalars_, is_scalar) ? *usual_ : find_or_compile(overrides, inputs);
}

void Variants::free_idle_frames() noexcept {
  usual_->free_idle_frames();
  for (const Variant* variant : variants_) {
    if (variant != nullptr) variant->runner->free_idle_frames();
  }
}

bool Variants::overrides_a_default(std::span<const NamedValue> inputs) const {
  return folds_defaults_ && std::ranges::any_of(inputs, [&](const NamedValue& input) {
           return input.value.kind() != Kind::None && original_->defaults.contains(input.name);
         });
}

Variants::Form Variants::form_of(size_t input, std::span<const NamedValue> inputs) const {
  const auto given = std::ranges::find(inputs, inputs_[input].name, &NamedValue::name);
  if (given == inputs.end() || given->value.kind() != Kind::Tensor) return {};
  const Shape& shape = TensorAccess::shape(TensorAccess::tensor(given->value));
  return {shape.rank(), shape.element_count() == 1};
}

bool Variants::fits(const Variant& variant, bool overrides_defaults, std::span<const NamedValue> inputs) const {
  const auto form_now = [&](size_t input) { return form_of(input, inputs); };
  return variant.overrides_defaults == overrides_defaults &&
         (!variant.forms || std::ranges::equal(*variant.forms, scalars_, {}, {}, form_now));
}

// Compiling holds no lock, which a fork() could leave held. Of threads that race, the first to finish wins.
Runner& Variants::find_or_compile(bool overrides_defaults, std::span<const NamedValue> inputs) {
  for (size_t place = 0;;) {
    Variant* found = variants_.at(place);
    if (found != nullptr && fits(*found, overrides_defaults, inputs)) return *found->runner;
    if (found != nullptr) {
      ++place;
      continue;
    }
    auto variant = std::make_unique<Variant>(Variant{overrides_defaults, std::nullopt});
    if (place + 2 < variants_.size()) {
      variant->forms.emplace();
      for (const size_t input : scalars_) variant->forms->push_back(form_of(input, inputs));
    }
    compile(*variant);
    if (variants_[place].compare_exchange_strong(found, variant.get())) return *variant.release()->runner;
  }
}

void Variants::compile(Variant& variant) {
  const PoolScope loading(&BufferPool::none());
  const auto compile_for = [&](const std::optional<std::vector<Form>>& forms) {
    Model model = copy_of_model(*original_);
    for (size_t index = 0; index < scalars_.size(); ++index) {
      std::optional<Dims>& dims = model.graph->inputs()[scalars_[index]]->fact.dims;
      dims.reset();
      if (!forms) continue;
      const auto [rank, has_one_element] = (*forms)[index];
      dims.emplace();
      while (dims->size() < rank) dims->push_back(has_one_element ? Dim(1) : Dim::fresh_symbol());
    }
    variant.own_runner = make_runner(model, variant.overrides_defaults, later_options_);
    variant.runner = variant.own_runner.get();
  };
  try {
    compile_for(variant.forms);
  } catch (const ModelError& error) {
    if (!variant.forms || !std::ranges::all_of(*variant.forms, &Form::has_one_element)) {
      fail(ErrorCode::InvalidArgument,
           "an input that is declared as a scalar has a shape that the model cannot take: {}", error.what());
    }
    // The model needs true scalars, which a Runner makes of tensors with one element.
    variant.runner = usual_.get();
    if (variant.overrides_defaults) compile_for(std::vector<Form>(scalars_.size()));
  }
}

}  // namespace ferrule
