/* What the files of the tile library share. They stand on the public builder alone. */
#ifndef PTXGEN_KERNELS_SPEC_TILES_H
#define PTXGEN_KERNELS_SPEC_TILES_H

#include <ptxgen/collective.h>
#include <ptxgen/pipeline.h>

enum {
    WARP = 32,
    GROUP_WARPS = 4,  /* in a warpgroup */
    BLOCK_SIDE = 16,  /* of what a warp takes at a time in a ptx_mma_layout */
    PIECE_BYTES = 16, /* one cp.async, one row of an ldmatrix, one unit of the swizzle */
    PANEL_BYTES = 128,
    SWIZZLE_ROWS = 8,
    SWIZZLE_BYTES = SWIZZLE_ROWS * PANEL_BYTES,
    MOST_LANES = 256
};

/* ---- Public calls ---- */

#define POISON ptx_poison_text(NULL, NULL)

/* An error that follows from an earlier one stays silent. */
#define REFUSE(k, ...) (ptx_error(ptx_module_of(k)) ? POISON : ptx_poison(k, __VA_ARGS__))

/* Does `work` on behalf of the public call that has `file` and `line`. */
#define AS_HELPER(k, name, work)                                                                   \
    do {                                                                                           \
        ptx_fn *helped_ = (k);                                                                     \
        if (helped_ && ptx_begin_helper(helped_, name, file, line)) {                              \
            work;                                                                                  \
            ptx_end_helper(helped_);                                                               \
        }                                                                                          \
    } while (0)

static inline int sm_of(const ptx_fn *k)
{
    return ptx_sm(ptx_module_of(k));
}

/* Whether so many warps can multiply with wgmma. */
static inline bool are_warpgroups(const ptx_fn *k, uint32_t warps)
{
    return sm_of(k) == 90 && ptx_is_specific(ptx_module_of(k)) && warps % GROUP_WARPS == 0;
}

static inline bool is_power_of_two(uint32_t n)
{
    return n && !(n & (n - 1));
}

static inline uint32_t lesser(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static inline uint32_t bytes_of(ptx_type type)
{
    return ptx_type_bits(type) / 8;
}

/* The type that tiles of such memory have. */
static inline ptx_type held_as(ptx_type type)
{
    return type == PTX_TF32 ? PTX_F32 : type;
}

/* ---- Reductions (collective.c) ---- */

/* Over the `count` threads whose numbers differ in the digit that has this `stride`, among the
 * block's first `threads`. `is_uniform`: after its own shuffles, a warp's lanes all agree. */
ptx_val ptx_reduce_digit(ptx_operation op, ptx_val v, uint32_t stride, uint32_t count,
                         uint32_t threads, bool is_uniform);

/* ---- Layouts (layouts.c) ---- */

/* Where this thread's first element lies; and whether it is the first of those that hold it. */
ptx_val ptx_thread_origin(const ptx_layout *l, ptx_axis axis);
ptx_val ptx_is_first_holder(const ptx_layout *l);

/* How many registers, from each multiple of that on, can move as one access of up to `bytes`. */
uint32_t ptx_run_of(const ptx_layout *l, ptx_type type, uint32_t bytes);

/* Such a run of a tile as memory of `type` holds it: a scalar or a vector, perhaps of pairs. */
ptx_val ptx_run_as(ptx_type type, ptx_val tile, uint32_t first, uint32_t run);

typedef struct warp_grid {
    uint32_t down, across;
} warp_grid;

/* False unless it is a ptx_mma_layout, or with `in_pairs` what one becomes as f16x2. */
bool ptx_warps_of(const ptx_layout *l, bool in_pairs, warp_grid *warps);

/* ---- Matrices (matrix.c) ---- */

struct ptx_matrix {
    ptx_fn *k;
    ptx_type type;
    uint32_t align;
    ptx_val pointer, rows, cols, stride;
    ptx_val slices, slice_stride, slice; /* NULL but in a stack */
    ptx_val load_map, store_map;         /* or NULL */
    uint32_t load_rows;
};

ptx_val ptx_matrix_element(const ptx_matrix *x, ptx_val row, ptx_val col);
/* The operand of a tensor copy. */
ptx_val ptx_matrix_box(const ptx_matrix *x, ptx_val map, ptx_val row, ptx_val col);

/* ---- Views (view.c) ---- */

struct ptx_view {
    ptx_fn *k;
    ptx_type type;
    uint32_t rows, cols, pitch; /* as it is stored */
    bool is_transposed;
    ptx_val pointer; /* NULL in a pipe */
    ptx_pipe *pipe;
    uint32_t offset; /* in the pipe's stage */
};

/* NULL, after an error, if there can be no such view. */
ptx_view *ptx_view_of(ptx_fn *k, ptx_type type, uint32_t rows, uint32_t cols, uint32_t pitch);
/* As a pointer to bytes. */
ptx_val ptx_view_start(const ptx_view *v);

/* In a descriptor's units of 16 bytes. */
static inline ptx_val described(ptx_val pointer)
{
    return ptx_and(ptx_shr(ptx_to_int(pointer), 4), 0x3fff);
}

/* A stored row and byte of a view, from which others are a constant away. */
typedef struct view_cursor {
    const ptx_view *view;
    ptx_val start, offset;
} view_cursor;

view_cursor ptx_cursor_at(const ptx_view *v, ptx_val row, ptx_val byte);
/* In a swizzled view, `rows` is a multiple of 8, and `bytes` has no bit of the cursor's own. */
ptx_val ptx_cursor_plus(const view_cursor *at, uint32_t rows, uint32_t bytes);

/* ---- Teams (team.c) and pipes (pipe.c) ---- */

typedef enum team_phase { SETTING_UP, STARTED, PRODUCING, PRODUCED, CONSUMING, ENDED } team_phase;

enum { PRODUCER_THREADS = GROUP_WARPS * WARP, MOST_PREFETCHED = 8 };

struct ptx_team {
    ptx_fn *k;
    team_phase phase;
    uint32_t warps, down, across;
    ptx_pipe *pipes;
    bool has_maps;                 /* every view is filled by tensor copies */
    ptx_val maps[MOST_PREFETCHED]; /* theirs */
    uint32_t map_count;
    uint32_t registers; /* of a thread at the launch, if the producer hands its own over; else 0 */
    uint32_t shared_bytes;
    /* The numbers of the warp and its warpgroup, and the shared memory's address as descriptors
     * have it. Each comes from a shuffle, so that ptxas keeps it in a uniform register. */
    ptx_val warp, group, described;
    uint32_t buffers, staging; /* of ptx_tile_send: how many each warp has, and where */
    ptx_var next_buffer;
    ptx_outbox *outbox;
};

struct ptx_pipe {
    ptx_team *team;
    ptx_pipe *next;
    uint32_t stages, stage_bytes;
    uint32_t offset, barriers; /* in shared memory */
    ptx_var stage;             /* the newest that this thread has taken */
    ptx_var upcoming, parity;  /* the one after it, and what a wait for that one names */
    ptx_var oldest;            /* the one that a consumer is to release next */
    bool is_filling;
    uint32_t fetched_bytes;
};

static inline uint32_t cluster_size(const ptx_team *t)
{
    return t->down * t->across;
}

static inline ptx_val team_memory(const ptx_team *t, uint32_t offset)
{
    return ptx_offset(ptx_dynamic_shared(t->k, PTX_U8), offset);
}

/* False, after an error, if the team is in another phase. */
bool ptx_team_is(const ptx_team *t, team_phase phase);
/* The block's row or column in its cluster. */
ptx_val ptx_cluster_place(const ptx_team *t, ptx_axis axis);
/* Takes more shared memory, which starts on a multiple of 1,024 bytes. */
uint32_t ptx_team_take(ptx_team *t, uint32_t bytes);

void ptx_pipe_start(ptx_pipe *p);
/* The producer waits until every stage has been released. */
void ptx_pipe_drain(ptx_pipe *p);

/* Sends all that it holds (send.c). It may be NULL. */
void ptx_outbox_empty(const ptx_outbox *o);

#endif
