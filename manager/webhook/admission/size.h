/* A job that Davit could not mark, copy or write a result to is refused before it runs. */
#pragma once

#include "manager/webhook/admission/admission.h"

/* The bytes that Davit may add to an object: in an annotation with this key, and to its status. */
struct size_reserve {
    const char *key;
    size_t annotation_bytes;
    size_t status_bytes;
    const char *purpose; /* What most of that is for, if a user would not guess it. */
};

/* `old` is the stored object if that was queued too, else NULL; it may stay as large as it is. */
bool size_check(const json_t *object, struct size_reserve reserve, const json_t *old,
                struct size_reserve old_reserve, struct error *err);

/* Builds the objects for a worker, as copy_build() does. A null stands for a part that it cannot take. */
typedef json_t *size_copy_fn(const void *arg, const struct copy_options *options);
/* Checks the copies that any worker might get. Unless they `vary` with its schedulers, one stands for all. */
bool size_check_copies(const struct admission *admission, bool vary, size_copy_fn *build, const void *arg,
                       struct error *err);
