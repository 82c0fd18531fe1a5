#include "ort/providers/backend.h"

#include "ort/foreign.h"
#include "ort/providers/claimed.h"
#include "ort/providers/contexts.h"
#include "ort/providers/schemas.h"
#include "ort/providers/takers.h"
#include "placement/placement.h"

namespace ferrule::ort {
namespace {

std::string provider_of(const Node& node) {
  return placement::is_free(node) ? "" : node.op->assignment()->provider;
}

// A recorded run would skip the host's steps, and keeps addresses that only last for one run. So none is recorded.
RunSettings settings_for(const OrtEp* ep) {
  RunSettings settings = current_run() != nullptr ? *current_run() : RunSettings();
  const auto records = member_since(26, ep, &OrtEp::IsGraphCaptureEnabled);
  if (records != nullptr && records(ep)) settings.config["gpu_graph_id"] = "-1";
  return settings;
}

}  // namespace

OperatorFamily PluginBackend::operators() const {
  return provider_only_operators();
}

void PluginBackend::take(Model& model) const {
  const std::scoped_lock lock(provider_lock());
  check_compatibility(*provider_, model.info);
  std::optional<GraphViews> views;
  const auto ask = [&] {
    placement::name_values(model);
    return find_claims(*provider_, model, views.emplace(model, provider_of));
  };
  std::vector<Claim> claims = ask();
  if (const std::vector<Node*> images = channels_last_nodes(*provider_, claims); !images.empty()) {
    views.reset();
    placement::make_channels_last(model, images, kChannelsLastDomain, [](Node& node) { fix_rule(node); });
    claims = ask();
  }
  const auto uploads = std::make_shared<Uploads>();
  take_compiled_parts(provider_, model, *views, claims, uploads);
  take_kernel_nodes(provider_, claims, uploads);
}

void PluginBackend::finish_loading() const {
  const std::scoped_lock lock(provider_lock());
  OrtEp* ep = provider_->ep.get();
  if (const auto tell = member_since(27, ep, &OrtEp::OnSessionInitializationEnd))
    provider_->call("finish loading", [&] { return tell(ep); });
}

void PluginBackend::around_run(FunctionRef<void()> run) const {
  std::unique_lock turn(provider_->is_concurrent ? stream_lock_ : provider_lock(), std::defer_lock);
  if (!provider_->is_concurrent || provider_->stream) turn.lock();

  OrtEp* ep = provider_->ep.get();
  LentHandles lent;
  const OrtRunOptions* options =
      ep->OnRunStart != nullptr || ep->OnRunEnd != nullptr ? lend_run_options(settings_for(ep), lent) : nullptr;
  const auto end = [&] {
    if (ep->OnRunEnd != nullptr) provider_->call("end a run", [&] { return ep->OnRunEnd(ep, options, true); });
    if (const StreamObject* stream = provider_->memory ? provider_->memory->stream() : nullptr) stream->end_run();
  };
  if (ep->OnRunStart != nullptr) provider_->call("start a run", [&] { return ep->OnRunStart(ep, options); });
  try {
    run();
  } catch (...) {
    call_quietly("OnRunEnd", end);
    throw;
  }
  end();
}

}  // namespace ferrule::ort
