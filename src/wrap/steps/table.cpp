#include "wrap/steps/table.h"

#include <algorithm>

#include "wrap/steps/steps.h"

namespace ferrule::wrapping {
namespace {

using enum Side;

constexpr StepKind kKinds[] = {
    {"decode decode-image", Before, 20, decode, "decode", true},
    {"resize resize-shorter resize-longer", Before, 18, resize,
     "resize=HEIGHT,WIDTH or resize=shorter=N or resize=longer=N, and then ,bicubic or ,nearest", true},
    {"center-crop centre-crop crop", Before, 18, center_crop, "center-crop=HEIGHT,WIDTH[,round]", true},
    {"letterbox letter-box", Before, 18, letterbox, "letterbox=HEIGHT,WIDTH[,fill=N][,bicubic]", true},
    {"swap-channels swap swap-rb bgr rgb-to-bgr bgr-to-rgb reverse-channels", Both, 9, swap_channels, "swap-channels"},
    {"grey gray greyscale grayscale", Both, 7, grey, "grey"},
    {"to-float float", Both, 7, to_float, "to-float[=LOW,HIGH]"},
    {"channels-first", Before, 7, channels_first, "channels-first"},
    {"normalize normalise", Both, 7, normalize, "normalize=MEAN,STD or normalize=mean=M1,M2,M3,std=S1,S2,S3"},
    {"unsqueeze", Both, 7, unsqueeze, "unsqueeze[=AXIS,...]"},
    {"squeeze", Both, 7, squeeze, "squeeze[=AXIS,...]"},
    {"softmax", After, 7, softmax, "softmax[=AXIS]"},
    {"top-k topk", After, 11, top_k, "top-k=K[,axis=N][,labels=FILE]"},
    {"channels-last", After, 7, channels_last, "channels-last"},
    {"to-bytes bytes", After, 11, to_bytes, "to-bytes=LOW,HIGH"},
    {"boxes nms select-boxes", After, 18, select_boxes,
     "boxes[=score=S][,iou=O][,max=N][,format=F][,objectness][,normalized][,agnostic][,rows|columns][,scores=OUTPUT]"
     "[,labels=FILE]"},
};

std::string_view name_of(const StepKind& kind) {
  return kind.spellings.substr(0, kind.spellings.find(' '));
}

const StepKind& find_kind(const std::string& name, Side side) {
  const auto belongs = [&](const StepKind& kind) { return kind.side == side || kind.side == Both; };
  const auto* found =
      std::ranges::find_if(kKinds, [&](const StepKind& kind) { return is_spelled(name, kind.spellings); });
  if (found != std::end(kKinds) && belongs(*found)) return *found;
  std::string names;
  for (const StepKind& kind : kKinds) {
    if (belongs(kind)) names += format_text("{}{}", names.empty() ? "" : ", ", name_of(kind));
  }
  refuse("{} is no step for {} the model: expected one of {}", quote(name), side == Before ? "before" : "after", names);
}

}  // namespace

Step::Step(const std::string& step_text, Side side) : text(step_text), kind(&find_kind(Arguments(text).name(), side)) {}

std::string_view Step::name() const {
  return name_of(*kind);
}

void Step::append_to(Chain& chain) const {
  try {
    if (!chain.other_results.empty() && kind->append != squeeze && kind->append != unsqueeze) {
      refuse("the step before it gives several results, {} and {}", chain.flow, chain.other_results.front());
    }
    Arguments arguments(text);
    chain.add.prefix = name();
    kind->append(chain, arguments);
    arguments.finish();
  } catch (const ArgumentError& error) {
    refuse("step {}: {} (usage: {})", quote(text), error.what(), kind->usage);
  }
}

}  // namespace ferrule::wrapping
