/* The pods of this node. One thread changes it, and any may look. No system calls. */
#pragma once

#include "agent/pods/pod.h"

#define PODS_MAX 4096

typedef struct pods Pods;

/* Borrows wanted, which holds a struct env_label for each pod-label. */
struct pods *pods_new(const GArray *wanted);
/* Takes in a v1.Pod. One that is gone stays a while, for its last samples. False if it is full. */
bool pods_put(struct pods *pods, const json_t *object, bool is_gone, int64_t now_ns);
/* Takes them all for gone, unless they are put again. */
void pods_doubt(struct pods *pods, int64_t now_ns);
/* A new reference, or NULL. */
struct pod *pods_find(struct pods *pods, const char *uid);
unsigned int pods_count(struct pods *pods);
void pods_free(struct pods *pods); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pods, pods_free)
