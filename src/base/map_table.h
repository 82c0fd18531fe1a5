// A classifier's sequence of maps, kept as a table until someone asks for its items.
//
// A map takes hundreds of bytes, and Python's dictionaries are made faster straight from the table.
#pragma once

#include "ferrule/value.h"

namespace ferrule {

struct MapTable {
  Tensor keys;
  Tensor values;  // float32 [maps, keys]
};

// Under a memory limit the maps are made at once, so that they count against it.
Value sequence_of_maps(const Tensor& keys, const Tensor& values);

// Null for any other value. The table lives as long as the value.
const MapTable* map_table_of(const Value& value);

}  // namespace ferrule
