/* Gives each buffer a place, which it takes over from an earlier one as soon as that is safe.
 *
 * Nothing tells a writer that a channel's readers are done, so it must follow from the data. A
 * block that has read all of a result in which every block has rows knows that all have got that
 * far. Every write covers the same words of its channel, and has the next tag, so no old word
 * passes for a new one. */
#include <stdlib.h>

#include "plan.h"

typedef enum region { IN_SCRATCH, IN_LOCALS, IN_TWINS, REGIONS } region;

/* Only buffers that are written alike share a place. */
typedef struct place_kind {
    buffer_kind kind;
    uint32_t width, body; /* the body of the writer, where the width does not tell all; else NONE */
    uint32_t bytes;
    region region;
} place_kind;

typedef struct place {
    place_kind kind;
    uint32_t at, writes, last_reader;
} place;

typedef struct placer {
    decode_plan *plan;
    place *places;
    uint32_t count;
    uint32_t *place_of; /* by home */
    uint64_t ends[REGIONS];
} placer;

/* All blocks have left the stages below `settled`, as far as reading goes. */
static void take_place(placer *p, uint32_t home, place_kind kind, uint32_t settled,
                       uint32_t last_reader)
{
    place *found = p->places;
    while (found < p->places + p->count &&
           (found->kind.kind != kind.kind || found->kind.width != kind.width ||
            found->kind.body != kind.body || found->last_reader >= settled))
        found++;
    if (found == p->places + p->count) {
        p->places[p->count++] = (place){kind, .at = (uint32_t)p->ends[kind.region]};
        p->ends[kind.region] += kind.bytes;
    }
    found->last_reader = last_reader;
    p->plan->homes[home] = (buffer_home){found->at, .write = ++found->writes};
    p->place_of[home] = (uint32_t)(found - p->places);
}

static const stage *writer_of(const decode_plan *plan, const view *of)
{
    return &plan->list.stages[plan->list.buffers[of->buffer].writer];
}

static bool is_whole_result(const stage *writer, const view *in)
{
    for (uint32_t i = 0; i < writer->matrix_count; i++)
        if (!in->shift && in->width == writer->matrices[i].rows &&
            in->first == (is_zipped(writer) ? 0 : joined_at(writer, i)))
            return true;
    return false;
}

/* With rows, it is a product that has read all of what its operand was made of. Whole experts are
 * neither read nor written by all blocks. */
static uint32_t settled_by(const decode_plan *plan, const stage *s)
{
    uint32_t read_whole = s->kind == STAGE_PRODUCT       ? 1
                          : s->kind == STAGE_ELEMENTWISE ? s->input_count
                                                         : 0;
    if (plan->spec.has_rows) {
        if (s->kind != STAGE_PRODUCT || has_experts(s) || plan->layout.products[s->body].splits > 1)
            return 0;
        s = writer_of(plan, s->inputs);
        read_whole = s->input_count;
    }
    uint32_t settled = 0;
    for (const view *in = s->inputs; in < s->inputs + read_whole; in++) {
        const stage *writer = writer_of(plan, in);
        if (writer->kind == STAGE_PRODUCT && plan->layout.blocks &&
            !has_whole_experts(&plan->layout, writer) && is_whole_result(writer, in) &&
            in->width >= plan->layout.products[writer->body].shares &&
            plan->layout.blocks % in->splits == 0)
            settled = most(settled, writer->index + 1);
    }
    return settled;
}

/* Of one split, for one chosen expert. */
static uint32_t bytes_of_split(const decode_plan *plan, const view *out)
{
    if (out->kind == BUFFER_OPERAND)
        return operand_bytes(out->width) * plan->spec.tuning.copies;
    if (plan->has_twins && out->kind != BUFFER_LOCAL)
        return round_up(copy_bytes(out->kind, out->width), L2_PAGE) * plain_copies(plan);
    return copy_bytes(out->kind, out->width) * (out->kind == BUFFER_LOCAL ? 1
                                                : plan->spec.has_rows     ? MOST_ROWS
                                                                          : plain_copies(plan));
}

static uint32_t bytes_of(const decode_plan *plan, const view *out)
{
    return bytes_of_split(plan, out) * out->choices * out->splits;
}

/* What an earlier part has left has a channel to itself. No launch writes that, so its tag is 0. */
static void place_arrival(placer *p, const view *out)
{
    if (!crosses(&p->plan->list.buffers[out->buffer], p->plan->list.first))
        return;
    p->plan->homes[out->buffer].at = (uint32_t)p->ends[0];
    p->ends[0] += bytes_of(p->plan, out);
}

/* A thread reads all its inputs before it writes the same elements, so a local buffer can follow
 * one that this very stage reads. */
static void place_outputs(placer *p, const stage *s, uint32_t settled)
{
    const decode_plan *plan = p->plan;
    for (const view *out = s->outputs; out < s->outputs + s->output_count; out++) {
        const bool is_local = out->kind == BUFFER_LOCAL;
        if (out->kind == BUFFER_CHOICE || plan->is_in_product[s->body])
            continue;
        if (!is_local && !runs_here(&plan->list, s)) {
            place_arrival(p, out);
            continue;
        }
        const bool is_own = out->kind == BUFFER_JOINED || out->choices > 1 ||
                            (out->kind == BUFFER_OPERAND && s->kind != STAGE_ELEMENTWISE);
        const place_kind kind = {out->kind, out->width, is_own ? s->body : NONE,
                                 bytes_of(plan, out),
                                 is_local          ? IN_LOCALS
                                 : plan->has_twins ? IN_TWINS
                                                   : IN_SCRATCH};
        take_place(p, out->buffer, kind, is_local ? s->index + 1 : settled,
                   plan->list.buffers[out->buffer].last_reader);
    }
    if (s->kind == STAGE_ATTENTION && runs_here(&plan->list, s)) {
        const uint32_t words = partial_words(&s->attention) * (plan->spec.has_rows ? MOST_ROWS : 1);
        take_place(p, plan->list.buffer_count + s->attention.number,
                   (place_kind){BUFFER_PLAIN, words, s->body, words * (uint32_t)sizeof(uint64_t),
                                IN_SCRATCH},
                   settled, s->index);
    }
}

static bool only_feeds_product(const decode_plan *plan, const stage *s)
{
    const stage *next = s + 1;
    if (s->kind != STAGE_ELEMENTWISE || has_norms(s) || s->output_count != 1 ||
        next->kind != STAGE_PRODUCT || has_experts(next) || next->layer != s->layer ||
        gives_logits(next) || plan->layout.products[next->body].teams > 1)
        return false;
    bool does = plan->list.buffers[s->outputs[0].buffer].last_reader == next->index &&
                next->width == s->width;
    for (uint32_t i = 0; i < next->input_count; i++)
        does &= (next->inputs[i].buffer == s->outputs[0].buffer) == !i;
    for (uint32_t i = 0; i < s->input_count; i++)
        does &= s->inputs[i].kind != BUFFER_LOCAL;
    return does;
}

/* The two bodies must go together in every layer. */
static void move_maps_into_products(decode_plan *plan)
{
    const stage_list *list = &plan->list;
    for (uint32_t body = 0; !plan->spec.has_rows && body + 1 < list->body_count; body++) {
        plan->is_in_product[body] = true;
        for (const stage *s = list->stages; s + 1 < list->stages + list->count; s++)
            if (s->body == body || s[1].body == body + 1)
                plan->is_in_product[body] &=
                    s->body == body && s[1].body == body + 1 && only_feeds_product(plan, s);
    }
}

void ptxd_place_buffers(decode_plan *plan, ptx_net *net)
{
    const stage_list *list = &plan->list;
    const uint32_t homes = list->buffer_count + net->attentions;
    placer p = {plan, calloc(homes, sizeof *p.places),
                .place_of = calloc(homes, sizeof *p.place_of),
                .ends = {round_up(sizeof(decode_state), 128)}};
    move_maps_into_products(plan);
    free(plan->homes);
    plan->homes = calloc(homes, sizeof *plan->homes);
    if (p.places && p.place_of && plan->homes) {
        for (uint32_t i = 0, settled = 0; i < list->count; i++) {
            settled = most(settled, settled_by(plan, &list->stages[i]));
            place_outputs(&p, &list->stages[i], settled);
        }
        for (uint32_t i = 0; i < homes; i++)
            plan->homes[i].writes = plan->homes[i].write ? p.places[p.place_of[i]].writes : 0;
    } else {
        ptxn_fail(net, PTX_ERR_NO_MEMORY, "out of memory");
    }
    if (plan->has_twins) {
        plan->twin_pages = (uint32_t)(p.ends[IN_TWINS] / PAGE_PAIR);
        plan->nearer_at = (uint32_t)p.ends[IN_SCRATCH];
        p.ends[IN_SCRATCH] += round_up(plan->twin_pages * plan->spec.sm_count, 128);
        plan->twins_at = (uint32_t)p.ends[IN_SCRATCH];
        p.ends[IN_SCRATCH] += p.ends[IN_TWINS] + PAGE_PAIR;
    }
    if ((p.ends[0] | p.ends[1]) > INT32_MAX)
        ptx_net_refuse(net, "the activations that are in use at once take up to 2 GiB");
    plan->scratch_bytes = (uint32_t)p.ends[0];
    plan->local_bytes = (uint32_t)p.ends[1];
    free(p.places);
    free(p.place_of);
}
