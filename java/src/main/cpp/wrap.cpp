#include "ferrule/wrap.h"

#include "bind.h"

namespace ferrule::java {
namespace {

void wrap_model(const char* model, const char* destination, const std::vector<std::string>& pre,
                const std::vector<std::string>& post, const std::string& input, const std::string& output) {
  wrap(model, destination, {.pre = pre, .post = post, .input = input, .output = output});
}

}  // namespace

void add_wrap_methods(const Methods& methods) {
  methods.add<wrap_model>("wrap");
}

}  // namespace ferrule::java
