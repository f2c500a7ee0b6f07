/* UsageViews: resource-hours, summed as the query asks. The API server has checked the right to list them in
 * the request's namespace, or in all. */
#include <string.h>

#include "manager/views/views.h"

/* Each holds a day and its answer in memory. */
enum {
    MAX_QUERIES = 4
};

static void on_summed(void *arg)
{
    struct view_request *request = arg;
    const struct usage_totals *totals = request->totals;
    request->query = NULL;
    if (totals->fault.code) {
        request_fail(request, totals->fault.code == ERROR_INVALID ? 400 : 500, "%s", totals->fault.message);
        return;
    }
    const struct error *unsaved = accounting_fault(request->readapi->accounting);
    json_auto_t *head = json_pack("{ss ss s{} ss ss sO}", "apiVersion", READ_API, "kind", "UsageViewList",
                                  "metadata", "since", day_text(totals->first).text, "until",
                                  day_text(totals->last).text, "by", totals->by);
    jx_set(head, "next", totals->next ? jx_text(day_text(totals->next).text) : NULL);
    jx_set(head, "warning",
           unsaved ? jx_textf("the latest usage has not been stored: %s", unsaved->message) : NULL);
    /* As trees, the rows would take ten times the memory. */
    AUTO_FREE char *fields = jx_dump(head);
    AUTO_FREE char *items = totals_render(totals);
    AUTO_FREE char *body = xasprintf("%.*s,\"items\":[%s]}", (int)strlen(fields) - 1, fields, items);
    request_reply_text(request, body);
}

void serve_usage(struct view_request *request)
{
    size_t under_way = 0;
    for (const struct view_request *other = request->readapi->requests; other; other = other->next) {
        under_way += other->query != NULL;
    }
    if (under_way >= MAX_QUERIES) {
        request_fail(request, 429, "%zu queries for usage are under way; try again", under_way);
        return;
    }
    struct error err = {0};
    const struct http_exchange *exchange = request->exchange;
    request->totals =
        totals_new(request->namespace, http_query(exchange, "since"), http_query(exchange, "until"),
                   http_query(exchange, "by"), clock_wall_ms(request->readapi->env.clock), &err);
    if (request->totals) {
        request->query =
            accounting_query(request->readapi->accounting, request->totals, on_summed, request, &err);
    }
    if (!request->query) {
        request_fail(request,
                     err.code == ERROR_INVALID    ? 400
                     : err.code == ERROR_NOT_SENT ? 503
                                                  : 500,
                     "%s", err.message);
    }
}
