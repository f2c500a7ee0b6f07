/* A cluster, called one request at a time. Each call runs the loop until it is answered, so none may be made
 * from a callback. Functions that return JSON give a new reference, or NULL with an error. */
#pragma once

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kube/client.h"
#include "manager/views/names.h"

struct remote;

/* The file and the context may be NULL, as for kubeconfig_load(). */
struct remote *remote_open(struct loop *loop, const char *kubeconfig, const char *context, int64_t timeout_ms,
                           struct error *err);
/* Takes over the config. */
struct remote *remote_new(struct loop *loop, struct kube_config *config, int64_t timeout_ms);
/* Accepts NULL. */
void remote_close(struct remote *remote);
struct kube_client *remote_client(const struct remote *remote);
/* The context's, or "default". */
const char *remote_namespace(const struct remote *remote);

json_t *remote_call(struct remote *remote, const struct kube_request *request, struct error *err);
/* The same, with managedFields left in. */
json_t *remote_call_whole(struct remote *remote, const struct kube_request *request, struct error *err);
/* Without a name, the whole list. */
json_t *remote_get(struct remote *remote, const char *api_version, const char *resource,
                   const char *namespace, const char *name, struct error *err);
/* The same from the read API. It waits out a change of leader, and its errors say what to check. */
json_t *remote_view(struct remote *remote, const char *resource, const char *namespace, const char *name,
                    struct error *err);
json_t *remote_view_at(struct remote *remote, const char *path, struct error *err);
/* An array of the objects of all namespaces, each with its kind and managedFields; empty if the resource is
 * not served. The label selector may be NULL. */
json_t *remote_list(struct remote *remote, const char *api_version, const char *resource,
                    const char *selector, struct error *err);
json_t *remote_list_in(struct remote *remote, const char *api_version, const char *resource,
                       const char *namespace, const char *selector, struct error *err);

/* These take the apiVersion, kind, namespace and name from the object. */
char *object_path(const json_t *object);
json_t *remote_refresh(struct remote *remote, const json_t *object, struct error *err);
bool remote_create(struct remote *remote, const json_t *object, struct error *err);
/* Without `force`, ERROR_CONFLICT if that would change a field that someone else has set. */
bool remote_apply(struct remote *remote, const json_t *object, bool force, struct error *err);
/* Steals the merge patch. */
bool remote_patch(struct remote *remote, const json_t *object, json_t *patch, struct error *err);
/* An absent object is no error. */
bool remote_delete(struct remote *remote, const json_t *object, struct error *err);
/* Enough of an object for those. The namespace may be NULL. */
json_t *object_stub(const char *api_version, const char *kind, const char *namespace, const char *name);

enum wait_verdict {
    WAIT_MORE,
    WAIT_DONE,
    WAIT_FAILED,
};
/* Asks `look` a few times a second. With WAIT_MORE it sets the error to what is still missing, which is
 * printed whenever it changes. A timeout of 0 is none. */
bool remote_wait(struct remote *remote, int64_t timeout_ms,
                 enum wait_verdict (*look)(void *arg, struct error *err), void *arg, struct error *err);
/* Runs the loop for this long, or until someone stops it. */
void remote_pause(struct remote *remote, int64_t delay_ms);
