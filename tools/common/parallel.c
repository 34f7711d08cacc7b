#include "tools/common/parallel.h"

#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

enum { MOST_THREADS = 32, LEAST_OPERATIONS_FOR_A_THREAD = 1 << 19 };

typedef struct share {
    parallel_body body;
    const void *user;
    size_t first, end;
    pthread_t thread;
    bool on_own_thread;
} share;

static void *run_share(void *argument)
{
    const share *mine = argument;
    mine->body(mine->user, mine->first, mine->end);
    return NULL;
}

static size_t thread_count(size_t count, size_t cost)
{
    size_t worthwhile = count * cost / LEAST_OPERATIONS_FOR_A_THREAD;
    if (worthwhile < 2)
        return 1;
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    size_t cores = online < 1 ? 1 : online > MOST_THREADS ? MOST_THREADS : (size_t)online;
    return worthwhile < cores ? worthwhile : cores;
}

void parallel_for(size_t count, size_t cost, parallel_body body, const void *user)
{
    share shares[MOST_THREADS];
    size_t threads = thread_count(count, cost);
    for (size_t i = 0; i < threads; i++) {
        shares[i] = (share){body, user, count * i / threads, .end = count * (i + 1) / threads};
        shares[i].on_own_thread =
            i > 0 && pthread_create(&shares[i].thread, NULL, run_share, &shares[i]) == 0;
    }
    for (size_t i = 0; i < threads; i++) {
        if (shares[i].on_own_thread)
            pthread_join(shares[i].thread, NULL);
        else
            run_share(&shares[i]);
    }
}
