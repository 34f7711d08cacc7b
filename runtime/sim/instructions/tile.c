/* A float holds every product exactly, and every sum of integer ones. */
#include "runtime/sim/instructions/tile.h"

enum { SIDE = 8, MOST_DEPTH = 32 /* of k, in each lane */ };

typedef float lanes[SIM_WARP];
typedef float eight __attribute__((vector_size(SIDE * sizeof(float))));

/* The elements of a register, each as a row of floats. */
SIM_CLONED static void unpack(ptx_type type, const uint32_t *restrict words, lanes *restrict out)
{
    const unsigned bits = ptx_type_bits(type);
    for (unsigned shift = 0; shift < 32; shift += bits, out++) {
        if (type == PTX_F16) {
            SIM_ALL_LANES(lane)
                (*out)[lane] = sim_f32(sim_widen_f16(words[lane] >> shift));
        } else if (type == PTX_BF16 || type == PTX_TF32) {
            const uint32_t kept = type == PTX_BF16 ? 0xFFFF0000 : 0xFFFFE000;
            SIM_ALL_LANES(lane)
                (*out)[lane] = sim_f32(words[lane] << (32 - bits - shift) & kept);
        } else if (type == PTX_E4M3 || type == PTX_E5M2) {
            for (size_t lane = 0; lane < SIM_WARP; lane++)
                (*out)[lane] =
                    (float)ptx_sim_to_double(ptx_sim_format_of(type), words[lane] >> shift);
        } else {
            const int32_t mask = (1 << bits) - 1, sign = sim_is_signed(type) ? 1 << (bits - 1) : 0;
            SIM_ALL_LANES(lane)
                (*out)[lane] = (float)((((int32_t)(words[lane] >> shift) & mask) ^ sign) - sign);
        }
    }
}

/* Eight rows: A is [depth][4g + t], B is [depth][8t + column], and the result [8g + column]. */
SIM_CLONED static void multiply(const float *a, const float *b, size_t depth, float *result)
{
    eight sums[SIDE] = {{0}};
    for (size_t i = 0; i < 4 * depth; i++) {
        eight columns;
        memcpy(&columns, b + SIDE * i, sizeof columns);
#pragma GCC unroll 8
        for (size_t g = 0; g < SIDE; g++)
            sums[g] += columns * a[i / 4 * SIM_WARP + 4 * g + i % 4];
    }
    memcpy(result, sums, sizeof sums);
}

/* `products` are those of one side, as multiply leaves them: two for each lane. */
SIM_CLONED static void accumulate(const sim_tile *tile, size_t side, const float *products,
                                  sim_words *results)
{
    const sim_form *f = tile->form;
    for (size_t i = 0; i < 2; i++) {
        const bool is_half = f->types[0] == PTX_F16;
        const uint32_t *c = tile->c[is_half ? side : 2 * side + i];
        uint32_t *d = results[is_half ? side : 2 * side + i];
        if (f->types[0] == PTX_F32) {
            SIM_ALL_LANES(lane)
                d[lane] = sim_f32_bits(products[2 * lane + i] + sim_f32(c[lane]));
        } else if (!is_half && !f->satfinite) {
            SIM_ALL_LANES(lane)
                d[lane] = (uint32_t)(int32_t)products[2 * lane + i] + c[lane];
        } else if (!is_half) {
            for (size_t lane = 0; lane < SIM_WARP; lane++)
                d[lane] = (uint32_t)ptx_sim_saturate(
                    (int64_t)products[2 * lane + i] + (int32_t)c[lane], 32, true);
        } else {
            for (size_t lane = 0; lane < SIM_WARP; lane++) {
                const double sum =
                    products[2 * lane + i] + ptx_sim_to_double(f->format, c[lane] >> 16 * i);
                d[lane] = (i ? d[lane] : 0) |
                          (uint32_t)ptx_sim_from_double(f->format, sum, SIM_NEAREST) << 16 * i;
            }
        }
    }
}

static void count_bits(const sim_tile *tile, size_t side, float *products)
{
    const bool is_xor = tile->form->combine == 2;
    for (size_t i = 0; i < (size_t)SIDE * SIDE; i++) {
        products[i] = 0;
        for (size_t word = 0; word < 4 * tile->registers; word++) {
            const uint32_t a = tile->a[word / 4 * tile->sides + side][i / SIDE * 4 + word % 4],
                           b = tile->b[word / 4][i % SIDE * 4 + word % 4];
            products[i] += (float)sim_popcount(is_xor ? a ^ b : a & b);
        }
    }
}

void ptx_sim_multiply_tile(const sim_tile *tile, sim_words *d)
{
    const sim_form *f = tile->form;
    const size_t each = f->ir->k / 4 / tile->registers;
    const bool is_bits = f->types[1] == PTX_B1;
    lanes a[MOST_DEPTH], b[MOST_DEPTH];
    for (size_t r = 0; r < tile->registers && !is_bits; r++) {
        sim_words by_t;
#pragma GCC unroll 32
        for (size_t lane = 0; lane < SIM_WARP; lane++)
            by_t[lane] = tile->b[r][lane % SIDE * 4 + lane / SIDE];
        unpack(f->types[2], by_t, b + r * each);
    }
    for (size_t side = 0; side < tile->sides; side++) {
        float products[SIDE * SIDE];
        for (size_t r = 0; r < tile->registers && !is_bits; r++)
            unpack(f->types[1], tile->a[r * tile->sides + side], a + r * each);
        if (is_bits)
            count_bits(tile, side, products);
        else
            multiply((const float *)a, (const float *)b, each * tile->registers, products);
        for (size_t i = 0; tile->is_negated && i < SIM_COUNT(products); i++)
            products[i] = 0 - products[i];
        accumulate(tile, side, products, d);
    }
}

/* Two bits say where each kept unit lies among four. A unit is 16 bits for f16, bf16 and tf32, and
 * a lane's metadata covers 8 units of both sides; else it is a byte, and a lane has 16 of one side.
 */
void ptx_sim_spread_tile(sim_tile *tile, const uint32_t *metadata, unsigned selector,
                         sim_words dense[8])
{
    const size_t unit = ptx_type_bits(tile->form->types[1]) >= 16 ? 2 : 1,
                 kept = tile->registers * 8 / unit;
    const size_t first_lane = selector * (kept / 8) % 4;
    memset(dense, 0, 8 * sizeof *dense);
    for (size_t row = 0; row < (size_t)2 * SIDE; row++) {
        const size_t g = row % SIDE, side = row / SIDE;
        for (size_t i = 0; i < kept; i++) {
            const uint32_t *lanes_of_row = metadata + 4 * g + first_lane;
            const uint32_t bits = unit == 2 ? lanes_of_row[i / 8] >> (16 * side + i % 8 * 2)
                                            : lanes_of_row[i / 16 * 2 + side] >> i % 16 * 2;
            const size_t from = i * unit, to = (i / 2 * 4 + (bits & 3)) * unit;
            memcpy((uint8_t *)dense[to / 16 * 2 + side] + 16 * g + to % 16,
                   (const uint8_t *)tile->a[from / 16 * 2 + side] + 16 * g + from % 16, unit);
        }
    }
    for (size_t i = 0; i < 2 * tile->registers; i++)
        tile->a[i] = dense[i];
}
