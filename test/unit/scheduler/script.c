/* Reads the scripts that world.h describes, and makes their checks. */
#include <stdio.h>

#include "test/unit/scheduler/world.h"

static void expect(struct world *world, const char *trace)
{
    for (json_t *decision; (decision = world_step(world));) {
        json_decref(decision);
    }
    assert_string_equal(text_or(world->trace.data, "-"), trace);
    buffer_free(&world->trace);
}

static void check_domains(const struct world *world, const char *key, const char *wanted)
{
    AUTO_PLACEMENT *placement =
        placement_from_admission(jx_get(json_object_get(world->jobs, key), "admission"), NULL);
    AUTO_BUFFER text = {0};
    assert_non_null(placement);
    for (const struct pod_set_placement *set = placement->sets; set < placement->sets + placement->set_count;
         set++) {
        buffer_join(&text, " | ", "%s", set->topology.count ? "" : "-");
        for (size_t i = 0; i < set->topology.count; i++) {
            JX_EACH (set->topology.domains[i].values, value) {
                buffer_printf(&text, "%s%s", JX_INDEX(value) ? "/" : i ? " " : "", json_string_value(value));
            }
            buffer_printf(&text, "*%d", set->topology.domains[i].pods);
        }
    }
    assert_string_equal(buffer_text(&text), wanted);
}

static void check_review(struct world *world, const char *key, const char *wanted)
{
    static const char *const verdicts[] = {
        [DOMAINS_HOLD] = "hold", [DOMAINS_REPLACED] = "replaced: ", [DOMAINS_LOST] = "lost: "};
    AUTO_BUFFER why = {0};
    enum domains_verdict verdict = world_review(world, key, &why);
    AUTO_FREE char *text = xasprintf("%s%s", verdicts[verdict], buffer_text(&why));
    assert_contains(text, wanted);
}

static const char *take_word(const char *text, char word[static 64])
{
    size_t length = strcspn(text, " ");
    (void)snprintf(word, 64, "%.*s", (int)length, text);
    return text + length + strspn(text + length, " ");
}

static void check_preferred(const struct world *world, const char *key, const char *wanted)
{
    json_auto_t *preferred = scheduler_preferred_nodes(world->scheduler, key);
    AUTO_BUFFER names = {0};
    JX_EACH (jx_get(preferred, "main"), node) {
        buffer_join(&names, " ", "%s", jx_str(node, "name"));
    }
    assert_string_equal(buffer_text(&names), wanted);
}

static void check_start(const struct world *world, const char *key, const char *wanted)
{
    json_auto_t *start = scheduler_start(world->scheduler, key, world->wall_ms);
    AUTO_BUFFER text = {0};
    if (jx_get(start, "byMs")) {
        buffer_printf(&text, "%lld", (long long)(jx_int(start, "byMs", 0) - world->wall_ms + 500) / 1000);
    } else if (start) {
        buffer_printf(&text, "unknown");
    }
    JX_EACH (jx_get(start, "waitsFor"), other) {
        buffer_printf(&text, " %s", json_string_value(other));
    }
    assert_string_equal(buffer_text(&text), wanted);
}

static void run_line(struct world *world, const char *line)
{
    char verb[64];
    char name[64];
    const char *after_verb = take_word(line, verb);
    const char *rest = take_word(after_verb, name);
    if (text_is(verb, "expect")) {
        expect(world, after_verb);
    } else if (text_is(verb, "says")) {
        assert_contains(json_string_value(json_object_get(world->said, name)), rest);
    } else if (text_is(verb, "domains")) {
        check_domains(world, name, rest);
    } else if (text_is(verb, "review")) {
        check_review(world, name, rest);
    } else if (text_is(verb, "why")) {
        json_auto_t *why = scheduler_explain(world->scheduler, name, world->wall_ms);
        assert_contains(jx_str(why, "message"), rest);
    } else if (text_is(verb, "headline")) {
        json_auto_t *why = scheduler_explain(world->scheduler, name, world->wall_ms);
        assert_string_equal(text_or(jx_str(why, "heldFor.key"), text_or(jx_str(why, "headline"), "-")), rest);
    } else if (text_is(verb, "prefers")) {
        check_preferred(world, name, rest);
    } else if (text_is(verb, "starts")) {
        check_start(world, name, rest);
    } else if (text_is(verb, "reason")) {
        assert_string_equal(jx_str(json_object_get(world->jobs, name), "reason"), rest);
    } else if (text_is(verb, "waits")) {
        assert_int_equal(world->waits, strtoll(name, NULL, 10));
        world->waits = 0;
    } else if (text_is(verb, "advance")) {
        world->wall_ms += strtoll(name, NULL, 10);
    } else if (text_is(verb, "restart")) {
        world_restart(world);
    } else if (text_is(verb, "drop")) {
        world_drop(world, name, rest);
    } else if (text_is(verb, "finish") || text_is(verb, "requeue")) {
        for (; *name; rest = take_word(rest, name)) {
            world_stop_job(world, name, text_is(verb, "requeue"));
        }
    } else {
        world_apply(world, line, verb, name, text_is(verb, "options") ? after_verb : rest);
    }
}

void world_do(struct world *world, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *lines = xvasprintf(format, args);
    va_end(args);
    char *state = NULL;
    for (char *line = strtok_r(lines, ";", &state); line; line = strtok_r(NULL, ";", &state)) {
        run_line(world, line + strspn(line, " "));
    }
}

void run_script(void **state)
{
    struct world world;
    world_start(&world);
    world_do(&world, "%s", ((const struct script *)*state)->lines);
    world_end(&world);
}
