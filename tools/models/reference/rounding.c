/* Tells a net that magnifies rounding from a fault, by rounding in the reference too. */
#include "parts.h"

enum { F16_BITS = 11 };

void ref_round(const reference *r, double *x, size_t count)
{
    for (size_t i = 0; r->rounding != 0 && i < count; i++) {
        int exponent;
        const double mantissa = rint(ldexp(frexp(x[i], &exponent), F16_BITS));
        x[i] += r->rounding * (ldexp(mantissa, exponent - F16_BITS) - x[i]);
    }
}

static float *logits_of(const reference_check *c, double rounding, size_t *vocab)
{
    reference *r = reference_new(c->file, c->options);
    float *logits = memory_zeroed(c->count * r->vocab, sizeof *logits);
    r->rounding = rounding;
    reference_feed(r, c->tokens, c->count, logits);
    *vocab = r->vocab;
    reference_free(r);
    return logits;
}

/* The values go only a small part of the way, so that routers choose as before. */
double reference_rounding_error(const reference_check *c)
{
    const double part = 0x1p-8;
    size_t vocab;
    float *exact = logits_of(c, 0, &vocab), *rounded = logits_of(c, part, &vocab);
    const double worst = reference_worst_error(rounded, exact, c->count, vocab);
    free(rounded);
    free(exact);
    return worst / part;
}
