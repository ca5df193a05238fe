# Builds anec. Objects go under build/<variant>/; the release programs land in build/bin/.
VARIANT ?= release
OUT := build/$(VARIANT)
BIN := $(if $(filter release,$(VARIANT)),build/bin,$(OUT)/bin)

FLEX ?= flex
BISON ?= bison

CFLAGS ?= -O2 -g1
flags_asan := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
flags_tsan := -O1 -fsanitize=thread
ALL_CFLAGS = -std=c11 -Wall -Wextra -D_DEFAULT_SOURCE -D_DARWIN_C_SOURCE -I. -I$(OUT) -pthread \
	-fPIC -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) $(flags_$(VARIANT))
LIBS := -ljansson -lm -ldl

sources = $(sort $(wildcard $(foreach d,$1,$d/*.c $d/*/*.c $d/*/*/*.c)))
objects = $(patsubst %.c,$(OUT)/%.o,$(call sources,$1))

GRAMMARS := $(patsubst %.y,$(OUT)/%.tab,$(wildcard compiler/*/*.y))
SCANNERS := $(patsubst %.l,$(OUT)/%.lex,$(wildcard compiler/*/*.l))
IR_OBJECTS := $(call objects,ir)
COMPILER_OBJECTS := $(call objects,passes compiler) $(GRAMMARS:=.o) $(SCANNERS:=.o)
RUNTIME_OBJECTS := $(call objects,runtime)
CLI_OBJECTS := $(call objects,tools/cli)
SUPPORT_OBJECTS := $(call objects,testsuite/support)

PROGRAMS := $(patsubst tools/%/main.c,$(BIN)/%,$(wildcard tools/*/main.c))
TEST_PROGRAMS := $(patsubst testsuite/%.c,$(OUT)/test/%,$(wildcard testsuite/unit/*.c testsuite/tools/*.c))
STANDIN_OBJECTS := $(call objects,testsuite/standin/apple)
STANDIN := $(if $(STANDIN_OBJECTS),$(OUT)/test/libstandin.so $(OUT)/test/tools/anert-standin)
SEAM := $(patsubst %.c,$(OUT)/%.o,$(wildcard testsuite/standin/seam.c))

.PHONY: all test-programs test clean
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:

all: $(PROGRAMS)
test-programs: all $(TEST_PROGRAMS) $(STANDIN)

$(OUT)/libanec.a: $(COMPILER_OBJECTS) $(IR_OBJECTS)
$(OUT)/libanert.a: $(RUNTIME_OBJECTS) $(IR_OBJECTS)
$(OUT)/libtest.a: $(SUPPORT_OBJECTS) $(IR_OBJECTS)
$(OUT)/%.a:
	@rm -f $@
	$(AR) qcs $@ $^

define link
@mkdir -p $(@D)
$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
endef

$(BIN)/anec: $(call objects,tools/anec) $(CLI_OBJECTS) $(OUT)/libanec.a
	$(link)
$(BIN)/anert: $(call objects,tools/anert) $(CLI_OBJECTS) $(OUT)/libanert.a
	$(link)
$(OUT)/test/tools/anert-standin: $(call objects,tools/anert) $(CLI_OBJECTS) $(SEAM) $(OUT)/libanert.a
	$(link)
$(OUT)/test/libstandin.so: $(STANDIN_OBJECTS) $(OUT)/libanert.a
	$(link) -shared
$(OUT)/test/%: $(OUT)/testsuite/%.o $(SEAM) $(OUT)/libtest.a $(OUT)/libanec.a $(OUT)/libanert.a
	$(link)

$(OUT)/%.tab.c $(OUT)/%.tab.h: %.y
	@mkdir -p $(@D)
	$(BISON) -Wall --defines=$(OUT)/$*.tab.h -o $(OUT)/$*.tab.c $<
$(OUT)/%.lex.c: %.l
	@mkdir -p $(@D)
	$(FLEX) -o $@ $<
$(COMPILER_OBJECTS): | $(GRAMMARS:=.h)

$(OUT)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<
$(OUT)/%.o: $(OUT)/%.c Makefile
	$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

test: test-programs
	testsuite/run --variant=$(VARIANT) $(TESTS)

$(OUT)/compile_flags.txt: Makefile $(GRAMMARS:=.h)
	@mkdir -p $(@D)
	@printf '%s\n' -working-directory=$(CURDIR) $(ALL_CFLAGS) >$@

clean:
	rm -rf build

-include $(shell find $(OUT) -name '*.d' 2>/dev/null)
