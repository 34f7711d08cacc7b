#include "tools/ptxinfer/chat.h"

#include <stdlib.h>
#include <string.h>

#include "tools/common/cli.h"

struct chat_format {
    const char *markers[3]; /* its template has them all */
    const char *before_system, *after_system;
    bool system_is_inside; /* the first of the user's turns */
    const char *before_user, *after_user, *after_answer;
};

#define HEADER(role) "<|start_header_id|>" role "<|end_header_id|>\n\n"

/* The first that fits is taken. */
static const chat_format formats[] = {
    {{"<|im_start|>"},
     "<|im_start|>system\n",
     "<|im_end|>\n",
     false,
     "<|im_start|>user\n",
     "<|im_end|>\n<|im_start|>assistant\n",
     "<|im_end|>\n"},
    {{"<|start_header_id|>"},
     HEADER("system"),
     "<|eot_id|>",
     false,
     HEADER("user"),
     "<|eot_id|>" HEADER("assistant"),
     "<|eot_id|>"},
    {{"[SYSTEM_PROMPT]", "[INST] "},
     "[SYSTEM_PROMPT] ",
     "[/SYSTEM_PROMPT]",
     false,
     "[INST] ",
     "[/INST]",
     "</s>"},
    {{"[SYSTEM_PROMPT]", "[INST]"},
     "[SYSTEM_PROMPT]",
     "[/SYSTEM_PROMPT]",
     false,
     "[INST]",
     "[/INST]",
     "</s>"},
    {{"<<SYS>>", "[INST]"}, "<<SYS>>\n", "\n<</SYS>>\n\n", true, "[INST] ", " [/INST]", "</s><s>"},
    {{"[INST] ", " [/INST]"}, "", "\n\n", true, "[INST] ", " [/INST]", "</s>"},
    {{"[INST] "}, "", "\n\n", true, "[INST] ", "[/INST]", "</s>"},
    {{"[INST]"}, "", "\n\n", true, "[INST]", "[/INST]", "</s>"},
};

/* With no template, the vocabulary's markers tell. */
static bool fits(const chat_format *format, const char *template, const tokenizer *t)
{
    for (const char *const *marker = format->markers; *marker; marker++)
        if (*template ? !strstr(template, *marker)
                      : text_table_find(&t->vocabulary, text_of(*marker)) == NO_TOKEN)
            return false;
    return true;
}

int chat_recognise(const ptx_gguf *file, const tokenizer *t, const chat_format **format)
{
    text stored = text_of("");
    byte_buffer template = {0};
    CLI_TRY(ptx_gguf_text(ptx_gguf_find_entry(file, "tokenizer.chat_template"), 0, &stored.at,
                          &stored.length));
    buffer_append(&template, stored.at, stored.length);
    *format = NULL;
    for (size_t i = 0; !*format && i < sizeof formats / sizeof *formats; i++)
        *format = fits(&formats[i], template.bytes, t) ? &formats[i] : NULL;
    free(template.bytes);
    if (!*format)
        return cli_fail("%s: its chat template is not ChatML, Llama 3 or [INST]; write the turns "
                        "out with -p, and leave --chat off",
                        ptx_gguf_path(file));
    return CLI_OK;
}

void chat_add_turn(const chat_format *format, const char *system, text message, byte_buffer *out)
{
    if (format->system_is_inside)
        buffer_append_text(out, format->before_user);
    if (system) {
        buffer_append_text(out, format->before_system);
        buffer_append_text(out, system);
        buffer_append_text(out, format->after_system);
    }
    if (!format->system_is_inside)
        buffer_append_text(out, format->before_user);
    buffer_append(out, message.at, message.length);
    buffer_append_text(out, format->after_user);
}

const char *chat_answer_end(const chat_format *format)
{
    return format->after_answer;
}
