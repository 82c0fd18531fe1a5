// ferrule wrap

#include "ferrule/wrap.h"
#include "os/output.h"

#include "cli/command.h"
#include "cli/files.h"
#include "cli/staging.h"
#include "cli/terminal.h"
#include "ferrule/model_info.h"

namespace ferrule::cli {
namespace {

constexpr const char* kDetails = R"(The steps become standard ONNX operators, in the order given.

Steps before the model:
  decode                    a JPEG or PNG file's bytes to RGB pixels
  resize=H,W                antialiased; or shorter=N or longer=N; add ,bicubic or ,nearest
  center-crop=H,W           pads with 0 where the picture is smaller; ,round as torchvision and timm
  letterbox=H,W             fits the picture inside and pads it; ,fill=114 for another value than 0
  swap-channels             RGB to BGR, or back
  grey                      RGB to one channel
  to-float                  bytes to 0..1; or to another range, as in to-float=0,255
  channels-first            [H, W, C] to [C, H, W]
  normalize=MEAN,STD        or normalize=mean=M1,M2,M3,std=S1,S2,S3, or normalize=imagenet
  unsqueeze=AXIS            adds an axis of size 1

Steps after the model:
  squeeze=AXIS              removes an axis of size 1; without AXIS, all of them
  softmax                   along the last axis, or softmax=AXIS
  top-k=K,labels=FILE       gives scores, indices and, with a file of one label a line, labels
  channels-last             [C, H, W] to [H, W, C]
  to-bytes=LOW,HIGH         that range to 0..255, rounded and clamped
  boxes=score=S,iou=O       non-maximum suppression; gives boxes in the given picture, scores and classes.
                            Also: max=N, format=cxcywh|xywh|xyxy|yxyx, objectness, normalized, agnostic,
                            rows|columns, scores=OUTPUT, labels=FILE

A preset's steps come before those of --pre and --post. Each takes a picture's file:
  imagenet                  224x224, as torchvision's classifiers; gives probabilities
  inception                 299x299, from -1 to 1, as TensorFlow's classifiers; gives probabilities
  clip                      224x224, as CLIP's image encoders
  yolo                      640x640, as Ultralytics' detectors from YOLOv8 on; gives boxes

Examples:
  ferrule wrap resnet50.onnx -o classifier.onnx --preset imagenet --post top-k=5,labels=imagenet.txt
  ferrule wrap in.onnx -o out.onnx --pre center-crop=224,224 --pre to-float --pre channels-first \
      --pre normalize=0.5,0.5 --pre unsqueeze=0 --post softmax
  ferrule wrap yolo.onnx -o out.onnx --pre decode --pre letterbox=640,640,fill=114 --pre to-float \
      --pre channels-first --pre unsqueeze=0 --post boxes=score=0.25,iou=0.45,labels=coco.txt)";

struct WrapArguments {
  std::string model;
  std::string destination;
  std::string output;
  std::string preset;
  WrapOptions options;
};

void add_preset(const std::string& name, WrapOptions& options) {
  const auto add = [&](std::vector<std::string> geometry, const std::string& normalize, const std::string& post) {
    std::vector<std::string> steps = std::move(geometry);
    steps.insert(steps.begin(), "decode");
    steps.insert(steps.end(), {"to-float", "channels-first"});
    if (!normalize.empty()) steps.push_back("normalize=" + normalize);
    steps.emplace_back("unsqueeze=0");
    options.pre.insert(options.pre.begin(), steps.begin(), steps.end());
    if (!post.empty()) options.post.insert(options.post.begin(), post);
  };
  if (name == "imagenet") return add({"resize=shorter=256", "center-crop=224,224,round"}, "imagenet", "softmax");
  if (name == "inception") return add({"resize=shorter=342", "center-crop=299,299,round"}, "0.5,0.5", "softmax");
  if (name == "clip") {
    return add({"resize=shorter=224,bicubic", "center-crop=224,224,round"},
               "mean=0.48145466,0.4578275,0.40821073,std=0.26862954,0.26130258,0.27577711", "");
  }
  if (name == "yolo") return add({"letterbox=640,640,fill=114"}, "", "boxes=score=0.25,iou=0.7");
  refuse("--preset must be imagenet, inception, clip or yolo, found {}", quote(name));
}

void wrap_model(WrapArguments arguments) {
  if (!arguments.preset.empty()) add_preset(arguments.preset, arguments.options);
  // In `ferrule run`, --output is the long form of -o.
  if (arguments.destination.empty() && lowercase_extension(arguments.output) == ".onnx") {
    std::swap(arguments.destination, arguments.output);
  }
  if (arguments.destination.empty()) refuse("say where to write the model, with -o FILE");
  if (!arguments.output.empty()) arguments.options.output = arguments.output;
  expect_temporary_files(arguments.destination);
  expect_temporary_files(arguments.destination + ".data");
  {
    const Progress progress("Wrapping the model");
    wrap(arguments.model, arguments.destination, arguments.options);
  }
  // A stream cannot be read back.
  if (os::is_stream(arguments.destination)) return;
  const ModelInfo wrapped = inspect(arguments.destination);
  print_values("Inputs", wrapped.inputs);
  print_values("Outputs", wrapped.outputs);
}

}  // namespace

Command wrap_command() {
  const auto arguments = std::make_shared<WrapArguments>();
  WrapOptions& options = arguments->options;
  return {"wrap",
          "Put pre- and post-processing into a model",
          kDetails,
          {
              {"MODEL", "", &arguments->model, "An ONNX file"},
              {"-o", "FILE", &arguments->destination, "Where to write the new model; it may be MODEL"},
              {"--preset", "NAME", &arguments->preset, "The usual steps of a kind of model (see below)"},
              {"--pre", "STEP", &options.pre, "A step before the model; may be repeated"},
              {"--post", "STEP", &options.post, "A step after the model; may be repeated"},
              {"--input,--input-name", "NAME", &options.input, "The input that gets the steps, if there are several"},
              {"--output-name", "NAME", &options.output, "The output that gets the steps, if there are several"},
              {"--output", "NAME", &arguments->output, "The same; but without -o, a FILE.onnx to write"},
          },
          [arguments] { wrap_model(*arguments); }};
}

}  // namespace ferrule::cli
