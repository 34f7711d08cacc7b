"""The builder from Python, through ctypes: prints a kernel that squares a vector.

python3 builder.py [PATH/libptxgen.so]
"""

import ctypes
import sys
from ctypes import c_char_p, c_int, c_uint, c_uint64, c_void_p
from typing import Any

TID_X, MUL = 0, 34  # of ptx_special and ptx_operation; the values of enums never change

library = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libptxgen.so.0")


def call(name: str, result: Any, *arguments: Any) -> Any:
    """Calls ptx_NAME. Handles come back wrapped, so that they can be passed on whole."""
    function = getattr(library, f"ptx_{name}")
    function.restype = result
    returned = function(*arguments)
    return c_void_p(returned) if result is c_void_p else returned


def build(name: str, *arguments: Any) -> Any:
    """Calls the function behind a builder macro, so that an error names the caller's line."""
    caller = sys._getframe(1)
    place = c_char_p(caller.f_code.co_filename.encode()), c_int(caller.f_lineno)
    return call(f"{name}_at", c_void_p, *arguments, *place)


module = call("module_new", c_void_p, b"sm_80")
kernel = build("kernel", module, b"square", b"f32 *x")
x, i = build("arg", kernel, b"x"), build("sreg", kernel, TID_X)
value = build("load", x, i, c_uint(1), c_uint64(0))
build("store", kernel, x, i, build("op2", MUL, c_uint64(0), value, value), c_uint64(0))

text = call("text", c_char_p, module)
if text is None:
    sys.exit(call("error", c_char_p, module).decode())
print(text.decode())
call("module_free", None, module)
