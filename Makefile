# make            both libraries and the tools, in build/
# make test       the test suites, on the simulator
# make test-gpu   the same suites, on the first GPU
BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra
POSIX := -D_POSIX_C_SOURCE=200809L
ALL_CFLAGS = -std=c11 -fPIC -fvisibility=hidden -ffp-contract=off $(WARNINGS) $(CFLAGS)
ALL_CPPFLAGS = -Iinclude -I. $(POSIX) $(CPPFLAGS)
SYSTEM_LIBS := -lm -ldl -lpthread

sources = $(sort $(shell find $(1) -name '$(2)' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

GEN_SOURCES := $(call sources,ptxgen kernels_spec,*.c)
RT_SOURCES := $(call sources,runtime,*.c)
TOOLS := $(patsubst tools/%/main.c,%,$(wildcard tools/*/main.c))
TOOL_SOURCES := $(call sources,tools,*.c)
TEST_SOURCES := $(call sources,tests,test_*.c)
SUPPORT_SOURCES := $(filter-out $(TEST_SOURCES),$(call sources,tests/support tests/reference,*.c))
TESTS := $(patsubst %.c,$(BUILD)/%,$(TEST_SOURCES))

STATIC_LIBS := $(BUILD)/lib/libptxrt.a $(BUILD)/lib/libptxgen.a
# The tools less their main.c: one archive, so that tools share code and tests can reach it.
TOOL_LIB := $(BUILD)/obj/libtools.a
SUPPORT_LIB := $(BUILD)/obj/libsupport.a

.PHONY: all tools tests test test-gpu clean
.SECONDARY:
all: $(STATIC_LIBS) tools
tools: $(TOOLS:%=$(BUILD)/bin/%)
tests: $(TESTS) tools

# libptxgen is plain C11.
$(call objects,$(GEN_SOURCES)): POSIX :=

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/lib/libptxgen.a: $(call objects,$(GEN_SOURCES))
$(BUILD)/lib/libptxrt.a: $(call objects,$(RT_SOURCES))
$(TOOL_LIB): $(call objects,$(filter-out %/main.c,$(TOOL_SOURCES)))
$(SUPPORT_LIB): $(call objects,$(SUPPORT_SOURCES))
$(STATIC_LIBS) $(TOOL_LIB) $(SUPPORT_LIB):
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/bin/ptxinfer: TOOL_LIBS := -lpcre2-8
$(BUILD)/bin/%: $(BUILD)/obj/tools/%/main.o $(TOOL_LIB) $(STATIC_LIBS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(TOOL_LIBS) $(SYSTEM_LIBS) -o $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(SUPPORT_LIB) $(TOOL_LIB) $(STATIC_LIBS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ -lcmocka -Wl,--as-needed -lpcre2-8 $(SYSTEM_LIBS) -o $@

test: tests
	PTXGEN_BUILD=$(BUILD) PTXGEN_TEST_DEVICE=sim tests/run $(TESTS)

test-gpu: tests
	PTXGEN_BUILD=$(BUILD) PTXGEN_TEST_DEVICE=cuda:0 tests/run $(TESTS)

clean:
	rm -rf $(BUILD)

-include $(call sources,$(BUILD)/obj,*.d)
