// A plug-in's provider as a Device of the C++ API.
#include "base/file.h"
#include "ort/providers/selection.h"

namespace ferrule {
namespace {

class LibraryDevice final : public Device::Impl {
 public:
  LibraryDevice(const std::filesystem::path& path, const std::string& provider, const Device::Options& options) {
    // Some libraries name their provider after this.
    const std::string name = provider.ends_with("ExecutionProvider") ? provider : path.stem().string();
    const ort::EpDevices devices = ort::Library::open(name, path)->find_devices(lent_);
    if (devices.empty()) fail(ErrorCode::ProviderFailed, "{} has no device on this machine", quote_path(path));
    const auto choice = ort::choice_by_name(devices, provider.empty() ? devices.front()->provider : provider,
                                            {options.begin(), options.end()});
    if (!choice)
      fail(ErrorCode::InvalidArgument, "{} has no provider {}: its first is {}", quote_path(path), quote(provider),
           quote(devices.front()->provider));
    choice_ = *choice;
  }

  std::string provider() const override { return choice_.name; }

  void join(const SessionOptions& options, SessionExtras& extras) const override {
    ort::SessionSettings settings;
    settings.engine.threads = options.threads;
    settings.engine.rewrite = options.rewrite;
    ort::start_providers({choice_}, settings, {.logger = ort::process_logger()}, extras);
  }

 private:
  ort::LentHandles lent_;
  ort::ProviderChoice choice_;
};

}  // namespace

Device Device::from_library(const std::filesystem::path& library, const std::string& provider, const Options& options) {
  try {
    return SessionAccess::device(std::make_shared<LibraryDevice>(library, provider, options));
  } catch (const ort::CallError& error) {
    fail(ErrorCode::ProviderFailed, "{}", error.what());
  }
}

}  // namespace ferrule
