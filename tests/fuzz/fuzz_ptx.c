/* For libFuzzer: any text is parsed or refused; what parses is checked, and prints as text that
 * parses to the same. */
#include <ptxgen/ir.h>

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ptx_module *m = ptx_parse("fuzz.ptx", (const char *)data, size);
    const char *text = ptx_text(m);
    if (text) {
        ptx_module *again = ptx_parse("again.ptx", text, strlen(text));
        if (!ptx_check(m) || !ptx_text(again) || strcmp(ptx_text(again), text) != 0)
            abort();
        ptx_module_free(again);
    }
    ptx_module_free(m);
    return 0;
}
