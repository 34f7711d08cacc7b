/* Chat formats. A file's template is Jinja, so it is not run: its family is known by its markers.
 */
#ifndef PTXGEN_TOOLS_PTXINFER_CHAT_H
#define PTXGEN_TOOLS_PTXINFER_CHAT_H

#include "tools/ptxinfer/tokenizer.h"

typedef struct chat_format chat_format;

/* Returns an exit code. */
int chat_recognise(const ptx_gguf *file, const tokenizer *t, const chat_format **format);

/* Appends a user's turn, up to where the answer starts. `system` may be NULL. */
void chat_add_turn(const chat_format *format, const char *system, text message, byte_buffer *out);
/* What closes an answer, before the next turn. */
const char *chat_answer_end(const chat_format *format);

#endif
