/* A libcurl multi handle driven by the loop: one set of kept connections. Private to this library. */
#pragma once

#include <curl/curl.h>

#include "common/net/loop.h"

struct curl_pool;

/* `ended` is told of each finished handle, outside libcurl's callbacks. It must not change the pool. */
struct curl_pool *curl_pool_new(struct loop *loop, bool takes_turns,
                                void (*ended)(CURL *easy, CURLcode result));
/* The pool goes, with its connections, when its last handle is removed. */
void curl_pool_release(struct curl_pool *pool);
void curl_pool_add(struct curl_pool *pool, CURL *easy);
void curl_pool_remove(struct curl_pool *pool, CURL *easy);
