// The steps. Each takes its arguments, checks the chain's flow, and appends its nodes.
#pragma once

#include "wrap/steps/chain.h"

namespace ferrule::wrapping {

// Sizes: geometry.cpp
void decode(Chain& chain, Arguments& arguments);
void resize(Chain& chain, Arguments& arguments);
void center_crop(Chain& chain, Arguments& arguments);
void letterbox(Chain& chain, Arguments& arguments);

// Values: values.cpp
void swap_channels(Chain& chain, Arguments& arguments);
void grey(Chain& chain, Arguments& arguments);
void to_float(Chain& chain, Arguments& arguments);
void to_bytes(Chain& chain, Arguments& arguments);
void normalize(Chain& chain, Arguments& arguments);

// Axes: axes.cpp
void channels_first(Chain& chain, Arguments& arguments);
void channels_last(Chain& chain, Arguments& arguments);
void unsqueeze(Chain& chain, Arguments& arguments);
void squeeze(Chain& chain, Arguments& arguments);
// How many axes the arguments of either name; 1 if none.
int64_t count_axes(Arguments arguments);

// Answers: classes.cpp and boxes.cpp
void softmax(Chain& chain, Arguments& arguments);
void top_k(Chain& chain, Arguments& arguments);
void select_boxes(Chain& chain, Arguments& arguments);

// Where the arguments that are left name a labels file, adds a result with the label of each of `indices`.
void add_labels(Chain& chain, Arguments& arguments, const Flow& indices, const Flow& scores, int64_t class_count);

}  // namespace ferrule::wrapping
