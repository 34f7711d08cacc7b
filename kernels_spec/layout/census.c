#include "census.h"

format_census ptxl_census(const ptx_net *net)
{
    format_census census = {0};
    uint32_t counts[MOST_FORMATS];
    double weights = 0, bytes = 0;
    const weight_format *format;
    for (size_t i = 0; (format = ptxd_format_at(i)); i++) {
        uint32_t count = 0;
        for (const net_matrix *m = net->matrices; m < net->matrices + net->matrix_count; m++) {
            if (m->is_multiplied && m->choices && format_of(m) == format) {
                count++;
                weights += (double)m->rows * m->weights;
                bytes += (double)m->rows * (double)bytes_of_row(m);
            }
        }
        if (!count)
            continue;
        uint32_t rank = census.count++;
        for (; rank && counts[rank - 1] < count; rank--) {
            counts[rank] = counts[rank - 1];
            census.formats[rank] = census.formats[rank - 1];
        }
        counts[rank] = count;
        census.formats[rank] = format;
    }
    census.bits = census.count ? 8 * bytes / weights : 0;
    return census;
}
