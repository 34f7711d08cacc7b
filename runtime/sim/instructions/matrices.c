/* A warp's tensor-core instructions. Lane (g, t) is (lane / 4, lane % 4). */
#include <math.h>

#include "runtime/sim/race.h"

enum { SIDE = 8, ROW_BYTES = 16, MOST_DEPTH = 16 /* of k, in each lane */ };

/* ---- Moving 8 x 8 matrices of 16-bit elements ---- */

static void transpose(uint32_t *row)
{
    uint16_t from[SIDE][SIDE], to[SIDE][SIDE];
    memcpy(from, row, sizeof from);
    for (size_t i = 0; i < SIDE; i++)
        for (size_t j = 0; j < SIDE; j++)
            to[i][j] = from[j][i];
    memcpy(row, to, sizeof to);
}

/* Lanes 8i to 8i + 7 name the rows of matrix i. */
static void locate_rows(sim_warp *w, const sim_op *op, unsigned place, unsigned access,
                        uint8_t **host)
{
    const uint32_t active = w->active;
    w->active = (uint32_t)sim_mask(SIDE * sim_length(op, !place));
    ptx_sim_locate_lanes(w, op->form->space, sim_operand(op, place), ROW_BYTES, access, host);
    w->active = active;
}

static void load_matrices(sim_warp *w, const sim_op *op)
{
    uint8_t *host[SIM_WARP];
    locate_rows(w, op, 1, SIM_READ, host);
    for (size_t i = 0; i < sim_length(op, 0); i++) {
        uint32_t *row = sim_row(w, op->args + i);
        for (size_t g = 0; g < SIDE; g++)
            memcpy(row + 4 * g, host[SIDE * i + g], ROW_BYTES);
        if (op->form->trans)
            transpose(row);
    }
}

static void store_matrices(sim_warp *w, const sim_op *op)
{
    uint8_t *host[SIM_WARP];
    locate_rows(w, op, 0, SIM_WRITE, host);
    for (size_t i = 0; i < sim_length(op, 1); i++) {
        uint32_t row[SIM_WARP];
        memcpy(row, sim_row(w, sim_operand(op, 1) + i), sizeof row);
        if (op->form->trans)
            transpose(row);
        for (size_t g = 0; g < SIDE; g++) {
            if (w->races)
                ptx_sim_race_write(w, (unsigned)(SIDE * i + g), host[SIDE * i + g], ROW_BYTES,
                                   false, row + 4 * g);
            memcpy(host[SIDE * i + g], row + 4 * g, ROW_BYTES);
        }
    }
    w->grid->changes++;
}

static void move_matrix(sim_warp *w, const sim_op *op)
{
    memmove(sim_row(w, op->args), sim_row(w, op->args + 1), SIM_NARROW_ROW);
    transpose(sim_row(w, op->args));
}

/* ---- mma. A float holds every product exactly, and every sum of integer ones. ---- */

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
SIM_CLONED static void accumulate(sim_warp *w, const sim_op *op, size_t side, const float *products,
                                  uint32_t (*results)[SIM_WARP])
{
    const sim_form *f = op->form;
    for (size_t i = 0; i < 2; i++) {
        const bool is_half = f->types[0] == PTX_F16;
        const uint32_t *c = sim_row(w, sim_operand(op, 3) + (is_half ? side : 2 * side + i));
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

static void multiply_matrices(sim_warp *w, const sim_op *op)
{
    const sim_form *f = op->form;
    const size_t sides = f->ir->m / SIDE, depth = f->ir->k / 4, registers = sim_length(op, 2);
    lanes a[MOST_DEPTH], b[MOST_DEPTH];
    uint32_t results[4][SIM_WARP];
    for (size_t r = 0; r < registers; r++) {
        const uint32_t *row = sim_row(w, sim_operand(op, 2) + r);
        uint32_t by_t[SIM_WARP];
#pragma GCC unroll 32
        for (size_t lane = 0; lane < SIM_WARP; lane++)
            by_t[lane] = row[lane % SIDE * 4 + lane / SIDE];
        unpack(f->types[2], by_t, b + r * (depth / registers));
    }
    for (size_t side = 0; side < sides; side++) {
        float products[SIDE * SIDE];
        for (size_t r = 0; r < registers; r++)
            unpack(f->types[1], sim_row(w, sim_operand(op, 1) + r * sides + side),
                   a + r * (depth / registers));
        multiply((const float *)a, (const float *)b, depth, products);
        accumulate(w, op, side, products, results);
    }
    for (size_t i = 0; i < sim_length(op, 0); i++)
        memcpy(sim_row(w, op->args + i), results[i], sizeof results[i]);
}

static void multiply_doubles(sim_warp *w, const sim_op *op)
{
    const size_t sides = op->form->ir->m / SIDE;
    uint64_t results[4][SIM_WARP];
    ptx_sim_round_host(op->form->rounding);
    for (size_t i = 0; i < 2 * sides; i++) {
        for (size_t lane = 0; lane < SIM_WARP; lane++) {
            double sum = sim_f64(sim_get(w, sim_operand(op, 3) + i, lane));
            for (size_t k = 0; k < op->form->ir->k; k++)
                sum = fma(sim_f64(sim_get(w, sim_operand(op, 1) + k / 4 * sides + i / 2,
                                          lane / 4 * 4 + k % 4)),
                          sim_f64(sim_get(w, sim_operand(op, 2) + k / 4,
                                          (lane % 4 * 2 + i % 2) * 4 + k % 4)),
                          sum);
            results[i][lane] = sim_f64_bits(sum);
        }
    }
    ptx_sim_round_host(SIM_NEAREST);
    for (size_t i = 0; i < 2 * sides; i++)
        memcpy(sim_wide_row(w, op->args + i), results[i], sizeof results[i]);
}

const sim_instruction ptx_sim_matrices[] = {
    {"ldmatrix *", SIM_ALIGNED, .run = load_matrices},
    {"stmatrix *", SIM_ALIGNED, .run = store_matrices},
    {"movmatrix *", SIM_ALIGNED, .run = move_matrix},
    {"mma sync aligned m8n8k4|m16n8k4|m16n8k8|m16n8k16 row col ?rn|rz|rm|rp f64 *", SIM_ALIGNED,
     .run = multiply_doubles},
    {"mma sync aligned m8n8k16|m8n8k32|m16n8k4|m16n8k8|m16n8k16|m16n8k32|m16n8k64 row col *",
     SIM_ALIGNED, .run = multiply_matrices},
    {0},
};
