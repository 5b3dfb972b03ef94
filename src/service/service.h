// The DevTools and VM Service servers of one process, on one listener.
#pragma once

#include "base/error.h"

struct service;
struct source;

// Does the part of service_create that takes the loader's lock, for callers that must do that
// first.
bool service_prepare(struct error *error);

// Listens at once, so that a bad address is known before a program starts. See server_create.
struct service *service_create(const char *address, struct error *error);
// Stops and joins the thread of service_start, after which the source is not called. Takes null.
void service_destroy(struct service *service);

// These last as long as the service.
const char *service_devtools_url(const struct service *service); // ws://HOST:PORT/UUID
const char *service_vm_url(const struct service *service);       // http://HOST:PORT/CODE/
const char *service_warning(const struct service *service);      // Null on loopback.

// Serves on a new thread, which blocks all signals.
bool service_start(struct service *service, struct source *source, struct error *error);

// In place of service_start: serves on the calling thread, like server_run and server_stop.
// If memory runs out it closes every socket, and returns early.
void service_run(struct service *service, struct source *source);
void service_stop(struct service *service);
