/* Tokens times weights, straight from the tapes.
 *
 * A warp has 16 rows of a matrix, and a tile of tokens. It gathers its own weights into shared
 * memory some k-blocks ahead, and turns them into f16 in registers: they are the tensor cores'
 * operand A. One further warp brings the tokens, which all share, through a ring of slots.
 * Each sum goes up its split of K in one accumulator, so its bits depend on nothing that a launch
 * chooses.
 *
 * With experts, a block has one of them, and its tokens are that one's seats. */
#include "multiplier.h"

enum {
    SLAB_STEPS = SLAB_WEIGHTS / STEP_WEIGHTS,
    SLABS = KBLOCK_WEIGHTS / SLAB_WEIGHTS,
    MOST_TRIES =
        1 << 26, /* at an mbarrier, which only a fault can hold up; then the kernel traps */
    LOADER_REGISTERS = 32,
    FULL = 0,
    EMPTY = 1
};

/* ---- The ring of tokens ---- */

static ptx_val mbarrier(const multiplier *u, ptx_val slot, uint32_t which)
{
    return ptx_addr(ptx_offset(ptx_cast(PTX_U64, after_ring(u)), ptx_mad(slot, 2, which)));
}

static void await_slot(const multiplier *u, uint32_t which)
{
    ptx_fn *k = u->k;
    ptx_var is_ready = ptx_var_new(k, PTX_PRED), tries = ptx_var_from(k, ptx_u32(k, 0));
    PTX_LOOP(k) {
        ptx_nounroll(k);
        PTX_INST(k,
                 u->has_wgmma ? "mbarrier.try_wait.parity.shared.b64"
                              : "mbarrier.test_wait.parity.shared.b64",
                 is_ready, mbarrier(u, ptx_get(u->slot), which), u->parity);
        ptx_break_if(k, is_ready);
        ptx_set(k, tries, ptx_add(tries, 1));
        PTX_IF(k, ptx_eq(tries, MOST_TRIES)) {
            if (u->has_wgmma && which == FULL) /* else the driver adds it, and prints that it has */
                PTX_INST(k, "wgmma.wait_group.sync.aligned", 0);
            PTX_INST(k, "trap");
        }
    }
}

static void next_slot(const multiplier *u)
{
    ptx_val wraps = ptx_eq(ptx_add(u->slot, 1), ptx_arg(u->k, "slots"));
    ptx_set(u->k, u->parity, ptx_xor(u->parity, ptx_cvt(PTX_U32, wraps)));
    ptx_set(u->k, u->slot, ptx_select(wraps, 0, ptx_add(u->slot, 1)));
}

/* The one before the slot in hand. */
static void release_slot(const multiplier *u, ptx_val has_one)
{
    ptx_val before = ptx_sub(ptx_select(ptx_eq(u->slot, 0), ptx_arg(u->k, "slots"), u->slot), 1);
    ptx_val empty = mbarrier(u, before, EMPTY);
    ptx_sync_warp(u->k);
    ptx_guard(u->k, ptx_and(has_one, ptx_eq(u->lane, 0)));
    PTX_INST(u->k, "mbarrier.arrive.shared.b64", ptx_sink(u->k), empty);
}

static void fill_slot(const multiplier *u, ptx_val first_token, ptx_val first_slab)
{
    ptx_fn *k = u->k;
    const uint32_t bytes = u->tokens * SLAB_BYTES;
    ptx_val full = mbarrier(u, ptx_get(u->slot), FULL);
    if (u->has_wgmma)
        PTX_INST(k, "mbarrier.arrive.expect_tx.shared.b64", ptx_sink(k), full, slot_bytes(u));
    for (uint32_t slab = 0; slab < slabs_in_slot(u->tokens); slab++) {
        ptx_val to = ptx_offset(u->shared, ptx_mad(u->slot, slot_bytes(u), slab * bytes));
        ptx_val from = row_at(ptx_arg(k, "operand"),
                              ptx_mad(ptx_add(first_slab, slab), ptx_arg(k, "pitch"), first_token),
                              SLAB_BYTES);
        if (u->has_wgmma)
            PTX_INST(k, "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes",
                     ptx_addr(to), ptx_addr(from), bytes, full);
        ptx_val own = ptx_mul(u->lane, PIECE_BYTES);
        for (uint32_t at = 0; !u->has_wgmma && at < bytes; at += WARP * PIECE_BYTES)
            PTX_INST(k, "cp.async.cg.shared.global", ptx_addr(ptx_offset(ptx_offset(to, own), at)),
                     ptx_addr(ptx_offset(ptx_offset(from, own), at)), PIECE_BYTES);
    }
    if (!u->has_wgmma)
        PTX_INST(k, "cp.async.mbarrier.arrive.noinc.shared.b64", full);
}

static void bring_tokens(const multiplier *u)
{
    ptx_fn *k = u->k;
    if (loader_warps(u->tokens, u->has_wgmma) > 1)
        PTX_INST(k, "setmaxnreg.dec.sync.aligned.u32", LOADER_REGISTERS);
    if (u->has_wgmma)
        ptx_return_if(k, ptx_or(ptx_ne(u->warp, u->warps), ptx_ne(u->lane, 0)));
    follow_previous_kernel(k);
    ptx_set(k, u->parity, 1); /* so that the first lap finds every slot empty */
    PTX_FOR(k, token, u->first_token, u->end_token, u->tokens) {
        ptx_nounroll(k);
        PTX_FOR(k, slab, ptx_mul(u->first_kblock, SLABS), ptx_mul(u->end_kblock, SLABS),
                slabs_in_slot(u->tokens)) {
            ptx_nounroll(k);
            await_slot(u, EMPTY);
            fill_slot(u, token, slab);
            next_slot(u);
        }
    }
    if (!u->has_wgmma)
        PTX_INST(k, "cp.async.wait_all");
}

/* ---- The products ---- */

static void multiply_in_warpgroup(const multiplier *u, ptx_val slab, uint32_t slabs,
                                  const ptx_val *fragments)
{
    ptx_fn *k = u->k;
    const uint32_t swizzle_128 = 1U << 30;
    char name[64];
    (void)snprintf(name, sizeof name, "wgmma.mma_async.sync.aligned.m64n%uk16.f32.f16.f16",
                   u->tokens);
    ptx_val start = ptx_and(ptx_shr(ptx_to_int(slab), 4), 0x3fff);
    PTX_INST(k, "wgmma.fence.sync.aligned");
    for (uint32_t step = 0; step < slabs * SLAB_STEPS; step++)
        PTX_INST(k, name, u->sums, fragments[step],
                 ptx_pack(PTX_U64,
                          ptx_add(start, step / SLAB_STEPS * u->tokens * SLAB_BYTES / 16 +
                                             2 * (step % SLAB_STEPS) + (1 << 16)),
                          ptx_u32(k, 8 * SLAB_BYTES / 16 | swizzle_128)),
                 ptx_bool(k, true), 1, 1, 0);
    PTX_INST(k, "wgmma.commit_group.sync.aligned");
    PTX_INST(k, "wgmma.wait_group.sync.aligned", 1);
}

static void multiply_in_warp(const multiplier *u, ptx_val slab, const ptx_val *fragments)
{
    ptx_fn *k = u->k;
    ptx_val in_eight = ptx_rem(u->lane, 8), token = ptx_mad(ptx_div(u->lane, 16), 8, in_eight);
    for (uint32_t step = 0; step < SLAB_STEPS; step++) {
        ptx_val piece = ptx_xor(ptx_add(ptx_rem(ptx_div(u->lane, 8), 2), 2 * step), in_eight);
        ptx_val from = ptx_offset(slab, ptx_mad(token, SLAB_BYTES, ptx_mul(piece, PIECE_BYTES)));
        for (uint32_t first = 0; first < u->tokens; first += 16) {
            ptx_val b = PTX_EVAL_VEC(k, PTX_U32, 4, "ldmatrix.sync.aligned.m8n8.x4.shared.b16",
                                     ptx_addr(ptx_offset(from, first * SLAB_BYTES)));
            for (uint32_t half = 0; half < 2; half++) {
                const uint32_t at = first / 2 + 4 * half;
                ptx_val sums = PTX_EVAL_VEC(
                    k, PTX_F32, 4, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
                    fragments[step], ptx_vec(ptx_elem(b, 2 * half), ptx_elem(b, 2 * half + 1)),
                    ptx_vec(ptx_elem(u->sums, at), ptx_elem(u->sums, at + 1),
                            ptx_elem(u->sums, at + 2), ptx_elem(u->sums, at + 3)));
                for (uint32_t i = 0; i < 4; i++)
                    ptx_set(k, ptx_var_elem(u->sums, at + i), ptx_elem(sums, i));
            }
        }
    }
}

/* A warpgroup converts some slabs' weights while the tensor cores work on those before, so a slot
 * is given up late. With few tokens it takes two at once, and so waits half as often. */
static void multiply_kblock(const multiplier *u, const half_tile *weights, ptx_val kblock)
{
    const uint32_t in_slot = slabs_in_slot(u->tokens),
                   at_once = u->has_wgmma && u->tokens <= 32 ? 2 : 1;
    for (uint32_t slab = 0; slab < SLABS; slab += at_once) {
        ptx_val fragments[STEPS];
        ptxd_fragments(weights, slab * SLAB_STEPS, at_once * SLAB_STEPS, fragments);
        if (slab % in_slot == 0)
            await_slot(u, FULL);
        ptx_val tokens = ptx_offset(
            u->shared, ptx_mad(u->slot, slot_bytes(u), slab % in_slot * u->tokens * SLAB_BYTES));
        if (u->has_wgmma)
            multiply_in_warpgroup(u, tokens, at_once, fragments);
        else
            multiply_in_warp(u, tokens, fragments);
        if (slab % in_slot == 0)
            release_slot(u, slab ? ptx_bool(u->k, true) : ptx_ne(kblock, u->first_kblock));
        if ((slab + at_once) % in_slot == 0)
            next_slot(u);
    }
}

static ptx_val exponent_on(const multiplier *u, unsigned side)
{
    ptx_val row = ptx_add(MATRIX(u, place.first_exponent), real_row_of(u, row_on(u, side)));
    return ptx_cvt(PTX_U32, ptx_load(ptx_arg(u->k, "exponents"), row));
}

static void multiply_rows(multiplier *u, const weight_format *format)
{
    ptx_fn *k = u->k;
    const uint32_t pitch = ptxd_pitch(format, KBLOCK_WEIGHTS), tail = pitch % PIECE_BYTES;
    gatherer g;
    ptx_comment(k, "==== in %s ====", format->name);
    ptxp_begin_gathering(u, format, &g);
    weight_tile tile = {.rows = ptx_u32(k, TILE_ROWS), .t = ptx_rem(u->lane, 4)};
    tile.matrix_lane = ptx_or(ptx_mad(ptx_rem(u->lane, 8), 2, ptx_rem(ptx_div(u->lane, 8), 2)),
                              ptx_and(u->lane, 16));
    if (format->codebook)
        ptxp_fetch_codebook(u, format, &tile);
    ptx_val tails[2];
    for (unsigned side = 0; side < 2; side++) {
        ptx_val row = tile.row[side] = row_on(u, side);
        u->factors[side] = ptxd_row_factor(exponent_on(u, side));
        tails[side] =
            ptx_mad(row, gathered_bytes(format) / TILE_ROWS - (pitch - tail),
                    ptx_add(ptx_rem(ptx_mul(ptx_shfl(g.place.row, row), tail), PIECE_BYTES),
                            (pitch - tail) * TILE_ROWS));
    }
    ptx_var from = ptx_var_from(k, ptx_u32(k, 0));
    follow_previous_kernel(k);
    PTX_FOR(k, token, u->first_token, u->end_token, u->tokens) {
        ptx_nounroll(k);
        /* With experts the facts would take too many registers. */
        const bool is_early = u->tokens <= FEW_TILE_TOKENS && !u->expert;
        token_facts facts = is_early ? ptxp_load_facts(u, token) : (token_facts){0};
        ptx_set(k, u->sums, 0);
        PTX_FOR(k, kblock, u->first_kblock, u->end_kblock, 1) {
            ptx_nounroll(k);
            ptxp_gather(u, &g);
            PTX_INST(k, "cp.async.wait_group", gather_depth(format, u->tokens) - 1);
            ptx_sync_warp(k);
            tile.start = ptx_cast(PTX_U32, ptx_offset(g.tiles, from));
            for (unsigned side = 0; tail && side < 2; side++)
                tile.tail[side] = ptx_offset_bytes(tile.start, tails[side]);
            const half_tile weights = ptxd_half_tile(format, &tile, u->factors);
            multiply_kblock(u, &weights, kblock);
            ptx_set(k, from, ptxp_next_tile(u, format, from));
            ptx_sync_warp(k);
        }
        if (u->has_wgmma)
            PTX_INST(k, "wgmma.wait_group.sync.aligned", 0);
        release_slot(u, ptx_bool(k, true));
        if (!is_early)
            facts = ptxp_load_facts(u, token);
        ptxp_store_sums(u, format, &facts);
    }
}

/* Neighbouring blocks have the same rows, so that all but one find them in L2. Past the `whole`
 * ones, each tile of each has two blocks, which share its rows, so that a short last wave is soon
 * over. */
static void find_work(multiplier *u)
{
    ptx_fn *k = u->k;
    ptx_val matrices =
        bytes_parameter(k, "matrices", PTX_U8, MOST_MATRICES * sizeof(product_matrix));
    ptx_val each = ptx_mul(ptx_arg(k, "tiles"), u->tokens), tokens = ptx_arg(k, "tokens");
    ptx_val block = ptx_sreg(k, PTX_CTAID_X), parts = ceil_div_val(tokens, each),
            is_half = ptx_ge(block, ptx_arg(k, "whole")),
            past = ptx_select(is_half, ptx_sub(block, ptx_arg(k, "whole")), 0);
    u->busy_warps = ptx_select(is_half, ptx_div(u->warps, 2), u->warps);
    ptx_val tile = ptx_rem(ptx_div(past, 2), ptx_arg(k, "tiles"));
    block = ptx_add(ptx_sub(block, past), ptx_div(ptx_div(past, 2), ptx_arg(k, "tiles")));
    u->split = ptx_div(block, ptx_arg(k, "in_split"));
    block = ptx_sub(block, ptx_mul(u->split, ptx_arg(k, "in_split")));
    ptx_val group = ptx_div(block, parts), which = ptx_u32(k, 0);
    for (unsigned i = 1; i < MOST_MATRICES; i++) {
        u->matrix = ptx_offset(matrices, i * sizeof(product_matrix));
        which = ptx_select(ptx_ge(group, MATRIX(u, first_group)), i, which);
    }
    u->matrix = ptx_offset(matrices, ptx_mul(which, (uint32_t)sizeof(product_matrix)));
    u->first_row = ptx_mul(ptx_mad(ptx_sub(group, MATRIX(u, first_group)), u->warps,
                                   ptx_mad(ptx_rem(past, 2), u->busy_warps, u->warp)),
                           TILE_ROWS);
    u->first_token = ptx_mad(ptx_sub(block, ptx_mul(group, parts)), each, ptx_mul(tile, u->tokens));
    u->end_token = ptx_min(ptx_add(u->first_token, ptx_select(is_half, u->tokens, each)), tokens);
    ptx_return_if(k, ptx_ge(u->first_token, tokens));
    ptx_val kblocks =
        ptx_div(ptx_add(MATRIX(u, place.weights), KBLOCK_WEIGHTS - 1), KBLOCK_WEIGHTS);
    u->first_kblock = ptx_div(ptx_mul(u->split, kblocks), ptx_arg(k, "splits"));
    u->end_kblock = ptx_div(ptx_mad(u->split, kblocks, kblocks), ptx_arg(k, "splits"));
}

/* Only the kernel before knows how many seats an expert has. Most have none when tokens are few. */
static void find_seats(multiplier *u)
{
    ptx_fn *k = u->k;
    ptx_params(k, "u32 *ranges, u32 *seats, u32 mixes");
    u->has_experts = is_given(ptx_arg(k, "ranges"));
    u->expert = ptx_sreg(k, PTX_CTAID_Z);
    PTX_IF(k, u->has_experts) {
        ptx_await_previous_kernel(k);
    }
    ptx_val range =
        ptx_load_vec_if(u->has_experts, ptx_arg(k, "ranges"), ptx_mul(u->expert, 2), 2, PTX_CG, 0);
    u->first_token = ptx_select(u->has_experts, ptx_elem(range, 0), u->first_token);
    u->end_token =
        ptx_select(u->has_experts, ptx_add(u->first_token, ptx_elem(range, 1)), u->end_token);
    ptx_return_if(k, ptx_eq(u->first_token, u->end_token));
}

static ptx_fn *multiply_kernel(ptx_module *m, const stage_list *list, const format_census *census,
                               uint32_t index, uint32_t tile_tokens, bool has_wgmma)
{
    char name[32];
    (void)snprintf(name, sizeof name, index ? "multiply_%u_%u" : "multiply_%u", tile_tokens, index);
    ptx_fn *k =
        ptx_kernel(m, name,
                   "f32 *out, u8 *operand, f32 *scales, f32 *vectors, u8 *tapes, u8 *exponents,"
                   "u32 tokens, u32 pitch, u32 out_width, u32 splits, u32 tiles, u32 slots,"
                   "u32 in_split, u32 whole, u32 packs");
    ptx_describe(
        k,
        "A row of `out` is a token's products with the matrices. A block has `tiles` tiles "
        "of %u tokens,\nand 16 rows for each warp that does not load tokens. Each split of K has "
        "`in_split` blocks.",
        tile_tokens);
    const uint32_t workers = most_worker_warps(tile_tokens, has_wgmma),
                   loaders = loader_warps(tile_tokens, has_wgmma);
    ptx_maxntid(k, (workers + loaders) * WARP);
    ptx_minnctapersm(k, 1);
    ptx_val thread = ptx_sreg(k, PTX_TID_X);
    multiplier u = {k,
                    list,
                    tile_tokens,
                    has_wgmma,
                    ptx_rem(thread, WARP),
                    ptx_shfl(ptx_div(thread, WARP), 0),
                    ptx_sub(ptx_div(ptx_sreg(k, PTX_NTID_X), WARP), loaders),
                    .shared = ptx_dynamic_shared(k, PTX_U8),
                    .sums = ptx_var_vec(k, PTX_F32, tile_tokens / 2)};
    find_work(&u);
    if (list->net->experts)
        find_seats(&u);
    u.slot = ptx_var_from(k, ptx_u32(k, 0));
    u.parity = ptx_var_from(k, ptx_u32(k, 0));
    PTX_IF(k, ptx_lt(thread, ptx_arg(k, "slots"))) {
        PTX_INST(k, "mbarrier.init.shared.b64", mbarrier(&u, thread, FULL), has_wgmma ? 1 : WARP);
        PTX_INST(k, "mbarrier.init.shared.b64", mbarrier(&u, thread, EMPTY), u.busy_warps);
        if (has_wgmma)
            PTX_INST(k, "fence.mbarrier_init.release.cluster");
    }
    ptx_barrier(k);
    const uint32_t team = has_wgmma ? 4 : 1;
    PTX_IF(k, ptx_ge(ptx_shfl(ptx_div(thread, team * WARP), 0), ptx_div(u.warps, team))) {
        bring_tokens(&u);
        ptx_return(k);
    }
    if (loaders > 1)
        PTX_INST(k, "setmaxnreg.inc.sync.aligned.u32", workers == 8 ? 232 : 160);
    ptx_return_if(k,
                  ptx_ge(ptx_shfl(ptx_div(thread, team * WARP), 0), ptx_div(u.busy_warps, team)));
    const weight_format *format;
    for (size_t i = 0; (format = ptxd_format_at(i)); i++) {
        if (rank_of_format(census, format) == census->count ||
            multiplier_of(census, format) != index)
            continue;
        PTX_IF(k, ptx_eq(MATRIX(&u, format), (uint32_t)format->id)) {
            multiply_rows(&u, format);
            ptx_return(k);
        }
    }
    return k;
}

void ptxp_multiply_kernels(ptx_module *m, const stage_list *list, uint32_t tile_tokens,
                           bool has_wgmma, ptx_fn *kernels[MOST_FORMATS])
{
    const format_census census = ptxl_census(list->net);
    const uint32_t last =
        census.count ? multiplier_of(&census, census.formats[census.count - 1]) : 0;
    for (uint32_t i = 0; i < MOST_FORMATS; i++)
        kernels[i] =
            i <= last ? multiply_kernel(m, list, &census, i, tile_tokens, has_wgmma) : NULL;
}
