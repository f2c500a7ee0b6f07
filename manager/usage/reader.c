#include "manager/usage/reader.h"

#include <sys/param.h>

#include "manager/usage/day.h"

enum {
    MAX_PAGE = 8
};

struct usage_reader {
    struct kube_api *api;
    char *path;
    const struct usage_reader_ops *ops;
    void *arg;
    struct kube_call *call;
};

void usage_reader_cancel(struct usage_reader *reader)
{
    if (reader) {
        kube_cancel(reader->call);
        free(reader->path);
        free(reader);
    }
}

static void ask(struct usage_reader *reader, size_t limit, const char *token);

static void on_page(void *arg, const struct kube_reply *reply)
{
    struct usage_reader *reader = arg;
    reader->call = NULL;
    struct error unparsed = {0};
    json_auto_t *page = reply->err ? NULL : jx_parse(reply->body, reply->length, &unparsed);
    const json_t *items = jx_get(page, "items");
    bool wanted = true;
    JX_EACH (items, item) {
        wanted = wanted && reader->ops->shard(reader->arg, item);
    }
    const char *token = text_or(jx_str(page, "metadata.continue"), NULL);
    if (wanted && token) {
        ask(reader, MAX(1, MIN(MAX_PAGE, json_array_size(items) * SHARD_BYTES / reply->length)), token);
        return;
    }
    struct usage_reader ended = *reader;
    usage_reader_cancel(reader);
    ended.ops->done(ended.arg, page ? NULL : reply->err ? reply->err : &unparsed);
}

static void ask(struct usage_reader *reader, size_t limit, const char *token)
{
    AUTO_FREE char *escaped = text_url_escape(token);
    AUTO_FREE char *path = xasprintf("%s&limit=%zu&continue=%s", reader->path, limit, escaped);
    reader->call = kube_call(reader->api, &(struct kube_request){"GET", path}, on_page, reader);
}

struct usage_reader *usage_reader_new(struct kube_api *api, const char *namespace, int64_t first,
                                      int64_t last, const struct usage_reader_ops *ops, void *arg)
{
    AUTO_FREE char *collection = kube_path("v1", "configmaps", namespace, NULL);
    AUTO_FREE char *selector = xasprintf(LABEL_USAGE_DAY ">%s," LABEL_USAGE_DAY "<%s",
                                         day_label(first - 1).text, day_label(last + 1).text);
    AUTO_FREE char *escaped = text_url_escape(selector);
    struct usage_reader *reader = NEW(struct usage_reader);
    *reader = (struct usage_reader){api, xasprintf("%s?labelSelector=%s", collection, escaped), ops, arg};
    ask(reader, 1, "");
    return reader;
}
