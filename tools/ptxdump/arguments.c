#include "tools/ptxdump/arguments.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/cli.h"
#include "tools/common/file.h"
#include "tools/common/memory.h"
#include "tools/common/numbers.h"

#define MOST_FILE_BYTES ((size_t)1 << 40)

typedef struct argument {
    const char *word, *value; /* "u32:7" and "7" */
    const ptx_ir_symbol *parameter;
    unsigned char *bytes;
    buffer *buffer;
} argument;

static int place(const argument *a, const void *value, size_t size)
{
    if (size != a->parameter->size)
        return cli_bad_usage("'%s' has %zu bytes, and the parameter %s has %" PRIu64, a->word, size,
                             a->parameter->name, a->parameter->size);
    memcpy(a->bytes, value, size);
    return CLI_OK;
}

static bool read_real(ptx_type type, const char *text, uint64_t *bits)
{
    char *end;
    const double value = strtod(text, &end);
    const float single = (float)value;
    *bits = 0;
    if (type == PTX_F64)
        memcpy(bits, &value, sizeof value);
    else if (type == PTX_F16)
        *bits = half_from_double(value);
    else
        memcpy(bits, &single, sizeof single);
    if (type == PTX_BF16)
        *bits = bf16_from_float(single);
    return *text && !*end;
}

static bool read_integer(ptx_type type, const char *text, uint64_t *bits)
{
    const bool is_signed = type >= PTX_S8 && type <= PTX_S64, is_negative = *text == '-';
    const uint64_t all = UINT64_MAX >> (64 - ptx_type_bits(type));
    if (!cli_read_count(text + is_negative, bits) || *bits > (is_signed     ? all / 2 + is_negative
                                                              : is_negative ? 0
                                                                            : all))
        return false;
    *bits = is_negative ? 0 - *bits : *bits;
    return true;
}

static int read_scalar(const argument *a, ptx_type type)
{
    const bool is_real = type == PTX_F16 || type == PTX_BF16 || type == PTX_F32 || type == PTX_F64;
    const ptx_type declared = a->parameter->type;
    uint64_t bits;
    if (!(is_real ? read_real : read_integer)(type, a->value, &bits))
        return cli_bad_usage("'%s' is no value of %s", a->value, ptx_type_name(type));
    if (is_real ? declared >= PTX_U8 && declared <= PTX_S64 && ptx_type_bits(type) > 16
                : type >= PTX_U8 && type <= PTX_S64 && (declared == PTX_F32 || declared == PTX_F64))
        return cli_bad_usage("'%s' is given for %s, which is %s", a->word, a->parameter->name,
                             ptx_type_name(declared));
    return place(a, &bits, ptx_type_bits(type) / 8);
}

/* `data` is NULL for zeros. */
static int upload(const argument *a, ptx_device *device, const char *data, size_t bytes)
{
    buffer *b = a->buffer;
    b->bytes = bytes;
    CLI_TRY(ptx_alloc(device, bytes, &b->address));
    CLI_TRY(data ? ptx_upload(device, b->address, data, bytes)
                 : ptx_fill(device, b->address, 0, bytes));
    return place(a, &b->address, sizeof b->address);
}

/* A buffer, or with no device a struct. */
static int read_from_file(const argument *a, ptx_device *device)
{
    char *data;
    size_t bytes;
    CLI_PASS(file_read(a->value, MOST_FILE_BYTES, &data, &bytes));
    const int code = device ? upload(a, device, data, bytes) : place(a, data, bytes);
    free(data);
    return code;
}

static void keep_path(const argument *a, size_t length)
{
    a->buffer->path = memcpy(memory_zeroed(length + 1, 1), a->value, length);
}

static int read_argument(argument *a, ptx_device *device)
{
    char kind[16] = "";
    const size_t length = strcspn(a->word, ":");
    if (a->word[length] && length < sizeof kind)
        memcpy(kind, a->word, length);
    a->value = a->word + length + (a->word[length] != 0);
    const unsigned bits = ptx_type_bits(ptx_type_named(kind));
    if (bits >= 8 && bits <= 64)
        return read_scalar(a, ptx_type_named(kind));
    if (strcmp(kind, "bytes") == 0)
        return read_from_file(a, NULL);
    if (strcmp(kind, "inout") == 0)
        keep_path(a, strlen(a->value));
    if (strcmp(kind, "in") == 0 || strcmp(kind, "inout") == 0)
        return read_from_file(a, device);
    const char *colon = strrchr(a->value, ':');
    uint64_t bytes;
    if (strcmp(kind, "out") != 0 || !colon || colon == a->value ||
        !cli_read_count(colon + 1, &bytes))
        return cli_bad_usage(
            "'%s' is not like u32:7, f32:0.5, in:FILE, inout:FILE, out:FILE:BYTES or bytes:FILE",
            a->word);
    keep_path(a, (size_t)(colon - a->value));
    return upload(a, device, NULL, bytes);
}

int arguments_read(arguments *a, const ptx_ir_function *kernel, char **words, size_t count)
{
    if (count < kernel->param_count)
        return cli_bad_usage("%s has no argument for its parameter %zu, %s (%s); it takes %u",
                             kernel->name, count + 1, kernel->params[count]->name,
                             ptx_type_name(kernel->params[count]->type), kernel->param_count);
    if (count > kernel->param_count)
        return cli_bad_usage("'%s' is one too many: %s takes %u arguments",
                             words[kernel->param_count], kernel->name, kernel->param_count);
    a->bytes = memory_zeroed(kernel->param_size + 1, 1);
    a->buffers = memory_zeroed(count + 1, sizeof *a->buffers);
    a->count = count;
    for (size_t i = 0; i < count; i++) {
        argument each = {words[i], NULL, kernel->params[i], a->bytes + kernel->params[i]->offset,
                         &a->buffers[i]};
        CLI_PASS(read_argument(&each, a->device));
    }
    return CLI_OK;
}

int arguments_write_back(const arguments *a)
{
    int code = CLI_OK;
    for (const buffer *b = a->buffers; b < a->buffers + a->count; b++) {
        if (!b->path)
            continue;
        void *data = memory_zeroed(b->bytes + 1, 1);
        if (ptx_download(a->device, data, b->address, b->bytes) != PTX_OK)
            code = cli_fail("%s", ptx_status_message());
        else if (file_write(b->path, data, b->bytes) != CLI_OK)
            code = CLI_FAILED;
        free(data);
    }
    return code;
}

void arguments_free(arguments *a)
{
    for (size_t i = 0; i < a->count; i++) {
        ptx_free(a->device, a->buffers[i].address);
        free(a->buffers[i].path);
    }
    free(a->buffers);
    free(a->bytes);
}
