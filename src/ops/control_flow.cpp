// If and Loop have no Operator: passes/infer.cpp has their rules, and the executor runs their subgraphs.
#include "ops/table.h"

namespace ferrule {
namespace {

constexpr OperatorSpec kSpecs[] = {
    {.name = "If", .outputs = {1, kVariadic}, .shape_inputs = inputs_at(0), .traits = kAnyKind},
    {.name = "Loop", .inputs = {0, kVariadic}, .outputs = {1, kVariadic}, .traits = kAnyKind},
};
const Registration registration(kSpecs);

}  // namespace
}  // namespace ferrule
