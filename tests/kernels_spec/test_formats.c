/* Each weight of each format, on its way from GGUF's blocks through a tile, against the scalar
 * decoder. There are enough of them to meet every entry of the largest codebook. */
#include <math.h>
#include <stdlib.h>

#include "kernels_spec/formats/halves.h"
#include "kernels_spec/formats/parts.h"
#include "tests/support/kernels.h"
#include "tools/models/weights.h"

typedef struct reading {
    uint32_t rows, weights, tiles;
    uint32_t copies; /* of the codebook in shared memory */
    bool as_halves;
    float deviation;
} reading;

static void unpack_halves(const weight_format *format, const weight_tile *tile, int side,
                          ptx_val weights[SLICES][8])
{
    weight_tile one_side = *tile;
    one_side.row[0] = tile->row[side];
    ptx_val exponent =
        ptxd_row_exponent(format, across_lanes(PTX_MAX, ptxd_magnitude(format, &one_side), 4));
    ptx_val factor = ptxd_row_factor(exponent), fragments[STEPS];
    const half_tile h = ptxd_half_tile(format, tile, (ptx_val[]){factor, factor});
    ptxd_fragments(&h, 0, STEPS, fragments);
    for (unsigned i = 0; i < 4 * STEPS; i++)
        weights[i / 8][i % 8] =
            ptx_mul(ptxd_half_to_float(ptx_elem(fragments[i / 4], i / 2 % 2 * 2 + side), i % 2),
                    ptxd_row_inverse(exponent));
}

/* A block of one warp has a tile. */
static void emit(ptx_module *m, const weight_format *format, const reading *r)
{
    ptx_fn *k = ptx_kernel(m, "read_tile", "f32 *out, u8 *from");
    ptx_val lane = ptx_sreg(k, PTX_TID_X), first = ptx_mul(ptx_sreg(k, PTX_CTAID_X), r->rows);
    ptx_val start = ptx_shared(k, "tile", PTX_F32, TILE_ROWS * KBLOCK_WEIGHTS);
    ptx_val rows = ptx_u32(k, r->rows),
            weights = r->weights < KBLOCK_WEIGHTS ? ptx_u32(k, r->weights) : NULL;
    weight_tile tile = ptxd_tile(start, rows, lane);
    tile.matrix_lane = r->as_halves ? lane : NULL;
    tile.last_piece = weights ? ptxd_last_piece(format, weights) : NULL;
    if (r->copies) {
        ptx_val book = ptx_shared(k, "book", PTX_U32, (size_t)r->copies * format->codebook->count);
        ptxd_share_codebook(format->codebook, book, r->copies, lane, ptx_u32(k, 32));
        tile.codebook = ptxd_shared_codebook(book, r->copies, lane);
    }
    PTX_IF(k, ptx_lt(lane, rows)) {
        ptx_val at = ptx_mul(ptx_add(first, lane), (uint32_t)weights_bytes(format->id, r->weights));
        ptxd_gather_row(k, format, ptx_offset(ptx_arg(k, "from"), at), weights,
                        &(weight_tile){start, rows, .row = {lane}});
    }
    ptx_barrier(k);
    for (int side = 0; side < 2; side++) {
        ptx_val found[SLICES][8], is_own = ptx_lt(ptx_add(ptx_div(lane, 4), 8 * side), rows);
        (r->as_halves ? unpack_halves : ptxd_unpack)(format, &tile, side, found);
        ptx_val to = ptx_offset(ptx_arg(k, "out"), ptx_mad(ptx_add(first, tile.row[side]),
                                                           r->weights, ptx_mul(tile.t, 4)));
        for (size_t half = 0; half < r->weights / 16; half++) {
            ptx_guard(k, is_own);
            ptx_store(k, to, 16 * half, ptx_vec_of(&found[half / 2][half % 2 * 4], 4));
        }
    }
}

/* An error is measured by the largest weight of its row. */
static void check(uint32_t type, reading r)
{
    const weight_format *format = ptxd_format((ptx_format)type);
    const size_t count = (size_t)r.tiles * r.rows * r.weights, bytes = weights_bytes(type, count);
    const double bound = r.as_halves ? 2e-3 : type == WEIGHTS_F32 ? 2e-5 : 3e-7;
    uint8_t *blocks = test_zeroed(bytes, 1);
    float *expected = test_zeroed(count, sizeof *expected);
    uint64_t seed = type + r.weights;
    weights_randomise(type, blocks, count, r.deviation > 0 ? r.deviation : 0.05F, &seed);
    weights_decode(type, blocks, count, expected);

    ptx_device *device = test_device();
    ptx_module *m = ptx_module_new("sm_80");
    emit(m, format, &r);
    const ptx_devptr args[] = {test_upload(device, NULL, count * sizeof(float)),
                               test_upload(device, blocks, bytes)};
    const ptx_launch launch = test_launch(r.tiles, 32);
    test_run_kernel(device, test_text(m), NULL, &launch, args, sizeof args);
    float *found = test_download(device, args[0], count * sizeof(float));
    for (size_t first = 0; first < count; first += r.weights) {
        float largest = 0;
        for (size_t i = first; i < first + r.weights; i++)
            largest = fmaxf(largest, fabsf(expected[i]));
        for (size_t i = first; i < first + r.weights; i++)
            if (!(fabsf(found[i] - expected[i]) <= bound * largest))
                test_fail("%s: weight %zu of row %zu is %g, not %g", format->name, i - first,
                          first / r.weights, found[i], expected[i]);
    }
    ptx_free(device, args[0]);
    ptx_free(device, args[1]);
    ptx_module_free(m);
    free(blocks);
    free(expected);
    free(found);
}

TEST(the_kernels_and_the_host_have_the_same_formats)
{
    assert_null(ptxd_format_at(WEIGHTS_FORMAT_COUNT));
    for (const weights_format *f = weights_formats; f < weights_formats + WEIGHTS_FORMAT_COUNT;
         f++) {
        const weight_format *format = ptxd_format((ptx_format)f->type);
        require(format);
        assert_int_equal(format->block_weights, f->block_weights);
        assert_int_equal(ptxd_pitch(format, KBLOCK_WEIGHTS),
                         weights_bytes(f->type, KBLOCK_WEIGHTS));
    }
}

TEST(whole_tiles_and_those_of_few_rows)
{
    for (size_t i = 0; i < WEIGHTS_FORMAT_COUNT; i++) {
        const uint32_t type = weights_formats[i].type;
        check(type, (reading){TILE_ROWS, KBLOCK_WEIGHTS, .tiles = 64});
        check(type, (reading){11, KBLOCK_WEIGHTS, .tiles = 8, .as_halves = true});
    }
}

TEST(short_kblocks)
{
    for (const weights_format *f = weights_formats; f < weights_formats + WEIGHTS_FORMAT_COUNT; f++)
        for (uint32_t weights = most(f->block_weights, 32); weights < KBLOCK_WEIGHTS; weights *= 3)
            check(f->type, (reading){5, weights, .tiles = 2, .as_halves = weights % 3 == 0});
}

TEST(codebooks_in_shared_memory)
{
    const weight_format *format;
    for (size_t i = 0; (format = ptxd_format_at(i)); i++) {
        if (!format->codebook)
            continue;
        check(format->id, (reading){TILE_ROWS, KBLOCK_WEIGHTS, 8, .copies = 1});
        check(format->id,
              (reading){TILE_ROWS, KBLOCK_WEIGHTS, 8, .copies = most_copies(format->codebook)});
    }
}

TEST(mxfp4_far_outside_the_range_of_f16)
{
    const float deviations[] = {1e-20F, 1e20F};
    for (size_t i = 0; i < 2 * COUNT_OF(deviations); i++)
        check(WEIGHTS_MXFP4, (reading){TILE_ROWS, KBLOCK_WEIGHTS, 1, .as_halves = i % 2,
                                       .deviation = deviations[i / 2]});
}
