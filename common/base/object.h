/* The parts that all Kubernetes objects share: metadata and conditions. Readers accept NULL. */
#pragma once

#include "common/base/jx.h"

/* These three give "" when the field is absent. */
const char *object_name(const json_t *object);
const char *object_namespace(const json_t *object);
const char *object_uid(const json_t *object);
bool object_deleting(const json_t *object);
/* "namespace/name", or "name" for an object with no namespace. A new string. */
char *object_key(const json_t *object);
/* The ownerReference marked as controller, or NULL. */
json_t *object_controller(const json_t *object);
/* A new merge patch from the stored object to `wanted`, which fails if the stored one has changed meanwhile.
 * NULL if they are equal. */
json_t *object_guarded_patch(const json_t *stored, const json_t *wanted);

/* These also work on pod templates. Absent is NULL, and setting NULL removes. */
const char *object_label(const json_t *object, const char *key);
const char *object_annotation(const json_t *object, const char *key);
void object_set_label(json_t *object, const char *key, const char *value);
void object_set_annotation(json_t *object, const char *key, const char *value);

/* The decoded value of a Secret's key, as a new string: empty if it is absent, NULL if it is not base64. */
char *secret_value(const json_t *secret, const char *key);

/* Whether it is a map of well-formed labels, or absent. */
bool labels_check(const json_t *labels, struct error *err);
/* Whether a LabelSelector matches; a NULL selector matches nothing and {} everything. */
bool selector_matches(const json_t *selector, const json_t *labels);
/* Whether it is a well-formed LabelSelector. The error names the field inside it. */
bool selector_check(const json_t *selector, struct error *err);
/* One {key, operator, values} term, Gt and Lt included, against a label's value (NULL if absent). */
bool selector_term_matches(const json_t *term, const char *value);

/* These take an object's status. */
json_t *condition_find(const json_t *status, const char *type);
bool condition_true(const json_t *status, const char *type);
/* lastTransitionTime in wall-clock milliseconds; 0 if absent. */
int64_t condition_since_ms(const json_t *status, const char *type);
/* lastTransitionTime moves only when `holds` changes. Returns whether anything changed. */
bool condition_set(json_t *status, const char *type, bool holds, const char *reason, const char *message,
                   int64_t wall_ms);
bool condition_remove(json_t *status, const char *type);
