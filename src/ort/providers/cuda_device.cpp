#include "base/error.h"
#include "ferrule/device.h"

namespace ferrule {

Device Device::cuda(const Options& /*options*/) {
  fail(ErrorCode::ProviderFailed, "CUDA execution provider is not enabled in this build.");
}

}  // namespace ferrule
