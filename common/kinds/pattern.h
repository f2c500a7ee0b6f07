/* The regular expressions that people write in device selectors, matched in linear time: literals, ".", sets,
 * \d, \w, "*", "+" and "?" on those, anchors, "|", groups that are not repeated, and a leading "(?i)". */
#pragma once

#include <stdbool.h>

enum {
    PATTERN_MAX_TEXT = 127 /* Kubernetes allows an attribute 64 bytes. */
};

bool pattern_is_understood(const char *pattern);
/* Whether it matches somewhere in the text, as RE2 would say. False for a longer text than the above. */
bool pattern_matches(const char *pattern, const char *text);
