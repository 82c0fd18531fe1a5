// The whole C++ API.
#pragma once

#include "ferrule/custom_operator.h"
#include "ferrule/device.h"
#include "ferrule/diagnose.h"
#include "ferrule/environment.h"
#include "ferrule/error.h"
#include "ferrule/model_info.h"
#include "ferrule/picture.h"
#include "ferrule/precision.h"
#include "ferrule/session.h"
#include "ferrule/tensor.h"
#include "ferrule/value.h"
#include "ferrule/value_file.h"
#include "ferrule/wrap.h"
