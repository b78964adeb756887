/* Holding a mutex to the end of a block. GLib's own mutexes are invisible to TSan. */
#pragma once

#include <pthread.h>

static inline pthread_mutex_t *lock_take(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void lock_give(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration
#define LOCKED(mutex)                                                                              \
	__attribute__((cleanup(lock_give), unused)) pthread_mutex_t *locked = lock_take(mutex)
// NOLINTEND(bugprone-macro-parentheses)
