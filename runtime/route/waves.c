/* The wave guard: a cheap reason not to try a tile that was tuned for another count of SMs. */
#include <ptxgen/route.h>

static uint64_t divide_up(uint64_t count, uint64_t by)
{
    return count / by + (count % by != 0);
}

bool ptx_wave_count(uint64_t rows, uint64_t cols, uint32_t tile_rows, uint32_t tile_cols,
                    uint32_t resident, uint32_t sms, uint64_t *waves)
{
    if (!tile_rows || !tile_cols || !sms || !waves)
        return false;
    uint64_t down = divide_up(rows, tile_rows), across = divide_up(cols, tile_cols);
    if (across && down > UINT64_MAX / across)
        return false;
    *waves = divide_up(down * across, (uint64_t)sms * (resident ? resident : 1));
    return true;
}

static bool waves_of(uint64_t rows, uint64_t cols, const ptx_tiling *tiling, uint32_t sms,
                     uint64_t *waves)
{
    return tiling &&
           ptx_wave_count(rows, cols, tiling->rows, tiling->cols, tiling->resident, sms, waves);
}

static uint64_t area(const ptx_tiling *tiling)
{
    return (uint64_t)tiling->rows * tiling->cols;
}

bool ptx_wave_guard_admits(uint64_t rows, uint64_t cols, const ptx_tiling *candidate,
                           const ptx_tiling *reference, uint32_t sms)
{
    uint64_t candidate_waves, reference_waves;
    if (!waves_of(rows, cols, candidate, sms, &candidate_waves) ||
        !waves_of(rows, cols, reference, sms, &reference_waves))
        return false;
    return candidate_waves <= reference_waves || area(candidate) < area(reference);
}
