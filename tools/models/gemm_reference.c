#include "tools/models/gemm_reference.h"

#include <math.h>
#include <stdlib.h>

#include "tools/common/memory.h"
#include "tools/models/weights.h"

enum { A, B, C, BIAS };

static uint32_t format_of(const ptx_gemm_call *call, int which)
{
    return call->type < PTX_GEMM_BF16 || (which >= C && call->f32_output) ? WEIGHTS_F32
           : call->type == PTX_GEMM_BF16                                  ? WEIGHTS_BF16
                                                                          : WEIGHTS_F16;
}

static bool is_turned(const ptx_gemm_call *call, int which)
{
    return call->layout & (which == A ? PTX_GEMM_TN : PTX_GEMM_NT);
}

ptx_status gemm_problem_open(gemm_problem *p, ptx_device *device, const ptx_gemm_call *call,
                             size_t skew)
{
    *p = (gemm_problem){device, .call = *call};
    ptx_gemm_call *c = &p->call;
    const uint64_t sides[][2] = {{c->m, c->k}, {c->k, c->n}, {c->m, c->n}, {c->bias != 0, c->n}};
    uint64_t *strides[] = {&c->lda, &c->ldb, &c->ldc, &(uint64_t){0}};
    ptx_devptr *addresses[] = {&c->a, &c->b, &c->c, &c->bias};
    ptx_status status = PTX_OK;
    for (int i = A; i <= BIAS && status == PTX_OK; i++) {
        const bool turned = i <= B && is_turned(c, i);
        *strides[i] = *strides[i] ? *strides[i] : sides[i][!turned];
        const size_t count = sides[i][turned] * *strides[i],
                     start = weights_bytes(format_of(c, i), skew);
        p->bytes[i] = weights_bytes(format_of(c, i), count);
        p->host[i] = memory_zeroed(p->bytes[i] + 1, 1);
        weights_randomise(format_of(c, i), p->host[i], count, 1, &(uint64_t){(uint64_t)i << 60});
        status = ptx_alloc(device, count ? start + p->bytes[i] : 0, &p->memory[i]);
        *addresses[i] = count ? p->memory[i] + start : 0;
        status =
            status == PTX_OK ? ptx_upload(device, *addresses[i], p->host[i], p->bytes[i]) : status;
    }
    return status;
}

void gemm_problem_close(gemm_problem *p)
{
    for (int i = A; i <= BIAS; i++) {
        free(p->host[i]);
        ptx_free(p->device, p->memory[i]);
    }
}

static double element(const gemm_problem *p, int which, const void *matrix, uint64_t row,
                      uint64_t col, uint64_t stride)
{
    float value;
    const uint32_t format = format_of(&p->call, which);
    weights_decode(format,
                   (const char *)matrix +
                       weights_bytes(format, which <= B && is_turned(&p->call, which)
                                                 ? col * stride + row
                                                 : row * stride + col),
                   1, &value);
    return value;
}

double gemm_problem_error(const gemm_problem *p, const void *c, uint64_t samples)
{
    const ptx_gemm_call *call = &p->call;
    const uint32_t output = format_of(call, C);
    const double of_operands = call->type == PTX_GEMM_TF32 ? 0x1p-10 : 0,
                 of_result = output == WEIGHTS_F32   ? 0x1p-22
                             : output == WEIGHTS_F16 ? 0x1p-11
                                                     : 0x1p-8;
    double worst = 0;
    for (uint64_t left = call->m * call->n, step = left / samples | 1; left;
         left -= left < step ? left : step) {
        const uint64_t row = (left - 1) / call->n, col = (left - 1) % call->n;
        double sum = 0, size = 1e-3;
        for (uint64_t i = 0; i < call->k; i++) {
            const double term = call->alpha * element(p, A, p->host[A], row, i, call->lda) *
                                element(p, B, p->host[B], i, col, call->ldb);
            sum += term;
            size += fabs(term);
        }
        const double old = call->beta * element(p, C, p->host[C], row, col, call->ldc),
                     bias = call->bias ? element(p, BIAS, p->host[BIAS], 0, col, 0) : 0;
        const double allowed = (size + fabs(old) + fabs(bias)) * (of_operands + 0x1p-19) +
                               fabs(sum + old + bias) * of_result + 0x1p-24;
        const double error =
            fabs(element(p, C, c, row, col, call->ldc) - (sum + old + bias)) / allowed;
        worst = isnan(error) ? INFINITY : fmax(worst, error);
    }
    return worst;
}
