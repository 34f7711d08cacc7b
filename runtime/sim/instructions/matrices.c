/* Moving 8 x 8 matrices of 16-bit elements between shared memory and a warp. */
#include "runtime/sim/race.h"

enum { SIDE = 8, ROW_BYTES = 16 };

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

const sim_instruction ptx_sim_matrices[] = {
    {"ldmatrix *", SIM_ALIGNED, .run = load_matrices},
    {"stmatrix *", SIM_ALIGNED, .run = store_matrices},
    {"movmatrix *", SIM_ALIGNED, .run = move_matrix},
    {0},
};
