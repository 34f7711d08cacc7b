/* What the matrix-product kernels share: geometry, their matrices, and the epilogue. */
#ifndef PTXGEN_KERNELS_SPEC_GEMM_H
#define PTXGEN_KERNELS_SPEC_GEMM_H

#include <ptxgen/gemm_spec.h>
#include <ptxgen/pipeline.h>

#include "kernels_spec/common/dependent.h"
#include "kernels_spec/common/warp.h"

enum {
    WARP_LANES = 32,
    SLAB_BYTES = 128, /* the depth of K in one stage; every engine pads K with zeros to it */
    WARP_ROWS = 16,   /* of one mma, and of a warp's part of one wgmma */
    GROUP_WARPS = 4,  /* in a warpgroup */
    GROUP_ROWS = GROUP_WARPS * WARP_ROWS,
    LANES_DOWN = 4, /* how the lanes of a warp stand for f32 */
    LANES_ACROSS = 8,
    MOST_TILE = 256,
    MOST_JOINED = 4
};

/* A or B, and its part of a stage, as they are stored. */
typedef struct gemm_operand {
    bool k_major;     /* a stored row runs along K */
    uint32_t tile;    /* its side of the tile */
    uint32_t sharers; /* the blocks of a cluster that need the same */
    uint32_t rows, cols;
    uint32_t pitch,
        offset; /* in the portable kernel's stage; else it is swizzled, and they are 0 */
    ptx_matrix *matrix;
} gemm_operand;

/* A checked spec, and all that follows from it. */
typedef struct gemm_kernel {
    ptx_gemm_spec spec;
    ptx_gemm_needs needs;
    ptx_type input, output;
    gemm_operand a, b;
    uint32_t slab; /* elements of K in a stage */
    uint32_t stage_bytes;
    uint32_t joined; /* stages that share their barriers, in the Hopper kernel */
    ptx_fn *k;
    ptx_matrix *c, *bias;
} gemm_kernel;

/* Fills all of g but its function and matrices. Returns NULL, or what is wrong with the spec. */
const char *ptx_gemm_lay_out(const ptx_gemm_spec *spec, gemm_kernel *g);

/* The views of a stage as m x k and as k x n. */
static inline const ptx_view *as_a(const gemm_kernel *g, const ptx_view *stored)
{
    return g->a.k_major ? stored : ptx_transposed(stored);
}

static inline const ptx_view *as_b(const gemm_kernel *g, const ptx_view *stored)
{
    return g->b.k_major ? ptx_transposed(stored) : stored;
}

/* Turns the sums of the tile at `row` and `col` into C. `team` may be NULL. */
void ptx_gemm_finish(const gemm_kernel *g, ptx_team *team, ptx_var sums, ptx_val row, ptx_val col);

/* The products of f32, from a stage's views as they are stored (fma.c). */
const ptx_layout *ptx_gemm_fma_layout(const gemm_kernel *g);
void ptx_gemm_fma(const gemm_kernel *g, ptx_var sums, const ptx_view *a, const ptx_view *b);

void ptx_gemm_portable_body(const gemm_kernel *g);
void ptx_gemm_hopper_body(const gemm_kernel *g);

#endif
