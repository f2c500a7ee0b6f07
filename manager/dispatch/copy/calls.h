/* The requests that copy_advance() asks for. Their answers only become its events. */
#pragma once

#include "manager/dispatch/internal.h"

void copy_send_create(const struct reconcile *reconcile);
void copy_send_read_name(const struct reconcile *reconcile);
/* Deletes the first that is not being deleted. With `unless_ended`, that fails if it has changed. */
void copy_send_delete(const struct reconcile *reconcile, const struct copy_report *listed, bool unless_ended);
void copy_send_list_pods(const struct reconcile *reconcile);

/* Holds back a built job if there is progress to give it. Returns whether it did. */
bool copy_hold_back(const struct reconcile *reconcile, json_t *job);
void copy_send_resume(const struct reconcile *reconcile);
void copy_send_suspend(const struct reconcile *reconcile, const struct copy_report *listed);
/* Has the attempt evicted. The next prefers another worker, and on this one starts from the beginning. */
void copy_cannot_resume(struct dispatch *dispatch, struct tracked *tracked, const char *cause);

bool dry_run_is_needed(const json_t *workload);
void dry_run_send(const struct reconcile *reconcile);

/* Advances the Workload's copy by an answer, and returns what is to be done. `cause` is for a refusal. */
enum copy_action copy_take_answer(struct dispatch *dispatch, const char *key, struct copy_event event,
                                  const struct kube_reply *reply, const char *cause);
/* Takes on a step's state, and tells those who wait for a phase. */
void copy_enter(struct dispatch *dispatch, struct tracked *tracked, const struct copy_state *state);
/* Has the attempt evicted, and another worker tried. */
void copy_refuse(struct dispatch *dispatch, struct tracked *tracked, const char *cause);
/* Only says so, since the attempt's other Pods run on. */
void copy_refuse_member(struct dispatch *dispatch, const struct tracked *tracked, const char *cause);
