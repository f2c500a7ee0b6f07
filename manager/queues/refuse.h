#pragma once

#include "common/base/error.h"

/* For the checks of queue objects and Workloads, whose parameter `err` it sets. It is false. */
#define REFUSE(...) error_set(err, ERROR_INVALID, __VA_ARGS__)
