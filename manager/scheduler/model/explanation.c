#include "common/base/names.h"
#include "common/base/timestamp.h"
#include "manager/scheduler/trial.h"

static json_t *words(const char *format, va_list args) __attribute__((format(printf, 1, 0)));

static json_t *words(const char *format, va_list args)
{
    AUTO_FREE char *text = xvasprintf(format, args);
    return jx_text(text);
}

static void add_once(json_t *notes, json_t *note)
{
    if (jx_has(notes, json_string_value(note))) {
        json_decref(note);
    } else {
        json_array_append_new(notes, note);
    }
}

void explanation_note(struct explanation *why, uint64_t subject, const char *format, ...)
{
    if (why && !why->closed) {
        why->cause += hash_mix(hash_of_text(format), subject);
    }
    if (explanation_in_words(why)) {
        va_list args;
        va_start(args, format);
        add_once(why->quota, words(format, args));
        va_end(args);
    }
}

bool explanation_describes(const struct explanation *why, const char *worker)
{
    return explanation_in_words(why) && (json_object_size(why->workers) < why->most_workers ||
                                         json_is_array(json_object_get(why->workers, worker)));
}

void explanation_note_worker(struct explanation *why, const char *worker, uint64_t kind, const char *format,
                             ...)
{
    if (why && !why->closed) {
        why->cause += hash_mix(0, kind);
    }
    if (text_is(worker, OWN_CLUSTER) && explanation_in_words(why)) {
        va_list args;
        va_start(args, format);
        AUTO_FREE char *text = xvasprintf(format, args);
        va_end(args);
        add_once(why->quota, jx_textf("the cluster %s", text));
    } else if (!explanation_describes(why, worker)) {
        if (explanation_in_words(why) && !json_object_get(why->workers, worker)) {
            json_object_set_new(why->workers, worker, json_null());
        }
    } else {
        if (!json_object_get(why->workers, worker)) {
            json_object_set_new(why->workers, worker, json_array());
        }
        va_list args;
        va_start(args, format);
        add_once(json_object_get(why->workers, worker), words(format, args));
        va_end(args);
    }
}

void explanation_reset(struct explanation *why)
{
    if (why) {
        json_array_clear(why->quota);
        json_object_clear(why->workers);
        *why = (struct explanation){.awaits = why->awaits,
                                    .quota = why->quota,
                                    .workers = why->workers,
                                    .most_workers = why->most_workers,
                                    .of_job = why->of_job};
    }
}

void explanation_note_protection(struct explanation *why, int64_t until_ms)
{
    explanation_note(why, (uint64_t)until_ms / 1000,
                     "the jobs that it would preempt are protected until %s by " ANNOTATION_MIN_RUN_TIME,
                     timestamp(until_ms + 999).text);
}
