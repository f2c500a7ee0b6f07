/* The one way in to uthash, whose containers by default exit without saying why. */
#pragma once

#include "common/base/alloc.h"

#define uthash_fatal(msg) out_of_memory()
#define utarray_oom() out_of_memory()
#include <utarray.h>
#include <uthash.h>
#include <utlist.h>
