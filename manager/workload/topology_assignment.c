#include "manager/workload/topology_assignment.h"

#include <string.h>
#include <sys/param.h>

void topology_assignment_add(struct topology_assignment *assignment, json_t *values, int32_t pods)
{
    /* It doubles at each power of two. */
    if (!(assignment->count & (assignment->count - 1))) {
        assignment->domains =
            xreallocarray(assignment->domains, MAX(2 * assignment->count, 1), sizeof(*assignment->domains));
    }
    assignment->domains[assignment->count++] = (struct assigned_domain){values, pods};
}

struct topology_assignment topology_assignment_copy(const struct topology_assignment *assignment)
{
    struct topology_assignment copy = {.levels = json_incref(assignment->levels)};
    for (size_t i = 0; i < assignment->count; i++) {
        topology_assignment_add(&copy, json_incref(assignment->domains[i].values),
                                assignment->domains[i].pods);
    }
    return copy;
}

void topology_assignment_clear(struct topology_assignment *assignment)
{
    for (size_t i = 0; i < assignment->count; i++) {
        json_decref(assignment->domains[i].values);
    }
    free(assignment->domains);
    json_decref(assignment->levels);
    *assignment = (struct topology_assignment){0};
}

bool topology_assignment_equals(const struct topology_assignment *a, const struct topology_assignment *b)
{
    bool same = a->count == b->count && (a->levels == b->levels || json_equal(a->levels, b->levels));
    for (size_t i = 0; same && i < a->count; i++) {
        same = a->domains[i].pods == b->domains[i].pods &&
               json_equal(a->domains[i].values, b->domains[i].values);
    }
    return same;
}

static json_t *value_at(const json_t *level, size_t index)
{
    const json_t *individual = jx_get(level, "individual");
    if (!individual) {
        return jx_text(text_or(jx_str(level, "universal"), ""));
    }
    return jx_textf("%s%s%s", text_or(jx_str(individual, "prefix"), ""),
                    text_or(json_string_value(json_array_get(jx_get(individual, "roots"), index)), ""),
                    text_or(jx_str(individual, "suffix"), ""));
}

/* Not its domainCount, with which a few bytes could ask for any amount of memory. */
static size_t domains_in(const json_t *slice)
{
    size_t count = 1;
    JX_EACH (jx_get(slice, "valuesPerLevel"), level) {
        count = MAX(count, json_array_size(jx_get(level, "individual.roots")));
    }
    return count;
}

static void read_slice(struct topology_assignment *assignment, const json_t *slice)
{
    const json_t *counts = jx_get(slice, "podCounts.individual");
    size_t domains = domains_in(slice);
    for (size_t i = 0; i < domains; i++) {
        json_t *values = json_array();
        for (size_t level = 0; level < json_array_size(assignment->levels); level++) {
            json_array_append_new(values,
                                  value_at(json_array_get(jx_get(slice, "valuesPerLevel"), level), i));
        }
        int64_t pods =
            counts ? json_integer_value(json_array_get(counts, i)) : jx_int(slice, "podCounts.universal", 0);
        topology_assignment_add(assignment, values, (int32_t)MIN(MAX(pods, 0), INT32_MAX));
    }
}

struct topology_assignment topology_assignment_read(const json_t *stored)
{
    struct topology_assignment assignment = {0};
    size_t levels = json_array_size(jx_get(stored, "levels"));
    if (levels > 0 && levels <= MAX_TOPOLOGY_LEVELS) {
        assignment.levels = jx_clone(jx_get(stored, "levels"));
        JX_EACH (jx_get(stored, "slices"), slice) {
            read_slice(&assignment, slice);
        }
    }
    return assignment;
}

static bool all_equal(const json_t *items)
{
    JX_EACH (items, item) {
        if (!json_equal(item, json_array_get(items, 0))) {
            return false;
        }
    }
    return true;
}

static bool repeats_one_domain(const struct topology_assignment *assignment)
{
    for (size_t i = 1; i < assignment->count; i++) {
        if (!json_equal(assignment->domains[i].values, assignment->domains[0].values)) {
            return false;
        }
    }
    return assignment->count > 1;
}

/* How many characters all values share at their start or their end; `most` at most. */
static size_t shared_length(const json_t *values, bool at_end, size_t most)
{
    const char *first = json_string_value(json_array_get(values, 0));
    size_t first_length = strlen(first);
    JX_EACH (values, value) {
        const char *text = json_string_value(value);
        size_t length = strlen(text);
        size_t same = 0;
        while (same < MIN(most, MIN(length, first_length)) &&
               (at_end ? text[length - 1 - same] == first[first_length - 1 - same]
                       : text[same] == first[same])) {
            same++;
        }
        most = same;
    }
    return most;
}

/* As Kueue writes them. Nodes' names are mostly alike, so this makes a large assignment much smaller. */
static json_t *write_individual(const json_t *values)
{
    size_t shortest = SIZE_MAX;
    JX_EACH (values, value) {
        shortest = MIN(shortest, strlen(json_string_value(value)));
    }
    size_t suffix = shared_length(values, true, shortest);
    size_t prefix = shared_length(values, false, shortest - suffix);
    const char *first = json_string_value(json_array_get(values, 0));
    json_t *individual = json_object();
    jx_set(individual, "prefix", prefix ? jx_textf("%.*s", (int)prefix, first) : NULL);
    jx_set(individual, "suffix", suffix ? jx_text(first + strlen(first) - suffix) : NULL);
    JX_EACH (values, value) {
        const char *text = json_string_value(value);
        json_array_append_new(jx_array(individual, "roots"),
                              jx_textf("%.*s", (int)(strlen(text) - prefix - suffix), text + prefix));
    }
    return individual;
}

/* Some level must spell out its values, since reading counts the domains by those. */
static json_t *write_level(const struct topology_assignment *assignment, size_t level)
{
    json_auto_t *values = json_array();
    for (size_t i = 0; i < assignment->count; i++) {
        json_array_append(values, json_array_get(assignment->domains[i].values, level));
    }
    return all_equal(values) && !repeats_one_domain(assignment)
               ? json_pack("{sO}", "universal", json_array_get(values, 0))
               : json_pack("{so}", "individual", write_individual(values));
}

static json_t *write_slice(const struct topology_assignment *assignment)
{
    json_auto_t *counts = json_array();
    json_t *levels = json_array();
    for (size_t i = 0; i < assignment->count; i++) {
        json_array_append_new(counts, json_integer(assignment->domains[i].pods));
    }
    for (size_t level = 0; level < json_array_size(assignment->levels); level++) {
        json_array_append_new(levels, write_level(assignment, level));
    }
    bool even = all_equal(counts);
    return json_pack("{sI so s{sO}}", "domainCount", (json_int_t)assignment->count, "valuesPerLevel", levels,
                     "podCounts", even ? "universal" : "individual",
                     even ? json_array_get(counts, 0) : counts);
}

json_t *topology_assignment_write(const struct topology_assignment *assignment)
{
    return assignment->levels ? json_pack("{so s[o*]}", "levels", jx_clone(assignment->levels), "slices",
                                          assignment->count ? write_slice(assignment) : NULL)
                              : NULL;
}
