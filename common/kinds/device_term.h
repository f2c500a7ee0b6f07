/* A device selector's text as a tree. Keys and constants are spelt as in device_selector.h's facts. */
#pragma once

enum term_kind {
    TERM_UNKNOWN,
    TERM_ALL,
    TERM_ANY,
    TERM_NOT,
    TERM_HAS,
    TERM_COMPARES,
    TERM_MATCHES,
    TERM_CONTAINS,
    TERM_STARTS,
    TERM_ENDS,
};

enum {
    ORDER_LESS = 1,
    ORDER_SAME = 2,
    ORDER_MORE = 4,
};

struct device_term {
    enum term_kind kind;
    struct device_term *first; /* Of its parts. */
    struct device_term *next;
    char *key;            /* With its "=". */
    int (*recase)(int c); /* May be NULL. */
    unsigned orders;      /* How the value may stand to the constant. */
    char *constant;
};

/* Never NULL: what is not understood becomes TERM_UNKNOWN. */
struct device_term *device_term_parse(const char *expression);
void device_term_free(struct device_term *term);
