# Builds anec; docs/building.md describes the targets and variables. Objects go under
# build/<variant>/, and the release programs land in build/bin/. Works with GNU make 3.81.
VARIANT ?= release
OUT := build/$(VARIANT)$(if $(PUBLIC_ONLY),-public)
BIN := $(if $(filter build/release,$(OUT)),build/bin,$(OUT)/bin)
LIB := $(BIN:bin=lib)
VERSION := $(shell sed -n 's/^.define ANEC_VERSION "\(.*\)"/\1/p' compiler/anec.h)
MAJOR := $(firstword $(subst ., ,$(VERSION)))

BACKEND ?= sim
FUZZ_SECONDS ?= 60
FUZZ_JOBS ?= 1
FUZZ_CORPUS ?= build/fuzz/corpus
ORACLE_ENV ?= build/python/oracle
LINT_ENV ?= build/python/lint
ZIG_ENV ?= build/python/zig

.PHONY: all test-programs demo test test-asan test-oracle bench lint format check-macos \
	check-arm64 check-releases clean test-tsan fuzz install uninstall dist coverage
.DELETE_ON_ERROR:
.SUFFIXES:

# Tools and flags

FLEX ?= $(shell tools/setup/locate flex)
BISON ?= $(shell tools/setup/locate bison)
OBJCOPY ?= objcopy
PROTOC_C ?= protoc-c

CFLAGS ?= -O2 -g1
LIBS = -ljansson -lprotobuf-c -lm -ldl $(if $(filter Darwin,$(SYSTEM)),-liconv)
LM_LIBS := -lpcre2-8 -lutf8proc
ANELM_LIBS := -ledit -lmicrohttpd

SYSTEM := $(shell uname -s)

# Where the libraries are, when the compiler does not look there by itself.
PREFIX_OF_LIBS := $(if $(filter Darwin,$(SYSTEM)),$(shell brew --prefix 2>/dev/null))

ifeq ($(VARIANT),asan)
VARIANT_FLAGS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else ifeq ($(VARIANT),tsan)
VARIANT_FLAGS := -O1 -fsanitize=thread
else ifeq ($(VARIANT),fuzz)
override CC := $(shell tools/setup/locate clang)
VARIANT_FLAGS := -O1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all \
	-fno-omit-frame-pointer -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
else ifeq ($(VARIANT),coverage)
VARIANT_FLAGS := -Og -fno-inline --coverage -fprofile-update=atomic
else ifeq ($(VARIANT),macos)
SYSTEM := Darwin
ZIG := $(ZIG_ENV)/bin/python -m ziglang
override CC := $(ZIG) cc -target aarch64-macos
override AR := $(ZIG) ar
export ZIG_LOCAL_CACHE_DIR := $(OUT)/zig-cache
PREFIX_OF_LIBS := build/macos/libraries
VARIANT_FLAGS := -UNDEBUG
else ifeq ($(VARIANT),arm64)
override CC := aarch64-linux-gnu-gcc
override AR := aarch64-linux-gnu-ar
PREFIX_OF_LIBS := $(OUT)/libraries
VARIANT_LDFLAGS := -Wl,--disable-new-dtags,-rpath,$(abspath $(PREFIX_OF_LIBS))/lib
EMULATOR := qemu-aarch64 -L /usr/aarch64-linux-gnu
endif

ALL_CPPFLAGS = -D_DEFAULT_SOURCE -D_DARWIN_C_SOURCE -I. -I$(OUT) $(CPPFLAGS) \
	$(if $(PUBLIC_ONLY),-DANERT_PUBLIC_ONLY) $(PREFIX_OF_LIBS:%=-isystem %/include)
# clang would fuse multiplies and adds, and seeded weights would then differ between platforms.
ALL_CFLAGS = -std=c11 -Wall -Wextra -pthread -fPIC -fvisibility=hidden -ffp-contract=off $(CFLAGS) \
	$(VARIANT_FLAGS)
ALL_LDFLAGS = $(LDFLAGS) $(PREFIX_OF_LIBS:%=-L%/lib) $(VARIANT_LDFLAGS)

# For library $1: the shared file's name, and how to link it. Apple's linker makes hidden symbols
# local when it joins objects; elsewhere that takes a second step.
ifeq ($(SYSTEM),Darwin)
shared_name = $1.$(MAJOR).dylib
shared_flags = -dynamiclib -install_name @rpath/$(shared_name) -headerpad_max_install_names \
	-current_version $(VERSION) -compatibility_version $(basename $(VERSION))
BESIDE_ITSELF = -Wl,-rpath,@loader_path
LOCALIZE = true
else
shared_name = $1.so.$(VERSION)
shared_flags = -shared -Wl,-soname,$1.so.$(MAJOR) -Wl,-z,defs
BESIDE_ITSELF = -Wl,-rpath,'$$ORIGIN'
LOCALIZE = $(OBJCOPY) --localize-hidden
endif

# What is built from what

under = $(sort $(wildcard $(foreach d,$1,$d/*.$2 $d/*/*.$2 $d/*/*/*.$2 $d/*/*/*/*.$2)))
generated = $(patsubst %.y,$(OUT)/%.tab,$(call under,$1,y)) \
	$(patsubst %.l,$(OUT)/%.lex,$(call under,$1,l)) \
	$(patsubst %.proto,$(OUT)/%.pb-c,$(call under,$1,proto))
objects = $(patsubst %.c,$(OUT)/%.o,$(call under,$1,c)) $(addsuffix .o,$(call generated,$1))

GENERATED := $(call generated,ir compiler tools/lm)
GENERATED_HEADERS := $(addsuffix .h,$(filter-out %.lex,$(GENERATED)))
IR_OBJECTS := $(call objects,ir)
COMPILER_OBJECTS := $(call objects,passes compiler)
LM_OBJECTS := $(call objects,tools/lm)
PRIVATE_ROUTES := $(call objects,runtime/ane/e5rt runtime/ane/in_memory)
RUNTIME_OBJECTS := $(filter-out $(if $(PUBLIC_ONLY),$(PRIVATE_ROUTES)),$(call objects,runtime))
EMBEDDED_GIR := $(OUT)/compiler/frontend/gir/library.inc $(OUT)/tools/lm/gir_files.inc \
	$(OUT)/tools/anert/gir_files.inc

# Our programs link these archives. Those in $(LIB) are for users, and show only the public API.
COMPILER := $(OUT)/libanec.a
RUNTIME := $(OUT)/libanert.a
CLI := $(OUT)/libcli.a
IR := $(OUT)/libir.a
LM := $(OUT)/libanelm.a
ANELM := $(OUT)/libanelm-commands.a
shared = $(LIB)/$(call shared_name,$1)
LIBRARIES := $(foreach name,libanec libanert libanelm,$(LIB)/$(name).a $(call shared,$(name)))

ANERT_PARTS := $(call objects,tools/anert) $(CLI) $(COMPILER) $(RUNTIME)
ANELM_PARTS := $(OUT)/tools/anelm/main.o $(ANELM) $(LM) $(CLI) $(COMPILER) $(RUNTIME)

# Linked ahead of the runtime, the seam replaces the one object that opens Apple's frameworks.
SEAM := $(patsubst %.c,$(OUT)/%.o,$(wildcard testsuite/standin/seam.c))
STANDIN_OBJECTS := $(call objects,testsuite/standin/apple)

NAMES := $(patsubst tools/%/main.c,%,$(wildcard tools/*/main.c))
PROGRAMS := $(NAMES:%=$(BIN)/%)
STANDIN_PROGRAMS := $(patsubst %,$(OUT)/test/tools/%-standin,$(filter-out anec,$(NAMES)))
TEST_PROGRAMS := $(patsubst testsuite/%.c,$(OUT)/test/%,$(call under,testsuite/unit testsuite/tools,c))
EXAMPLE_PROGRAMS := $(patsubst %.c,$(OUT)/%,$(call under,examples,c))

all: $(PROGRAMS) $(if $(filter release macos,$(VARIANT)),$(LIBRARIES))
test-programs: all $(TEST_PROGRAMS) $(STANDIN_PROGRAMS) $(EXAMPLE_PROGRAMS) \
	$(OUT)/test/fuzz-seeded $(if $(STANDIN_OBJECTS),$(OUT)/test/libstandin.so)

# Libraries and programs

$(COMPILER): $(COMPILER_OBJECTS) $(IR_OBJECTS)
$(RUNTIME): $(RUNTIME_OBJECTS) $(IR_OBJECTS)
$(CLI): $(call objects,tools/cli)
$(IR): $(IR_OBJECTS)
$(LM): $(LM_OBJECTS)
$(ANELM): $(filter-out %/main.o,$(call objects,tools/anelm))
$(OUT)/libtest.a: $(call objects,testsuite/support)
$(OUT)/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) qcs $@ $^

$(LIB)/libanec.a $(call shared,libanec): $(COMPILER_OBJECTS) $(IR)
$(LIB)/libanert.a $(call shared,libanert): $(RUNTIME_OBJECTS) $(IR)
$(LIB)/libanelm.a $(call shared,libanelm): $(LM_OBJECTS) $(IR)
$(call shared,libanelm): $(call shared,libanec) $(call shared,libanert)
$(filter %.a,$(LIBRARIES)): $(LIB)/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	$(CC) -r -nostdlib -o $(OUT)/$*.o $^
	$(LOCALIZE) $(OUT)/$*.o
	$(AR) qcs $@ $(OUT)/$*.o
$(filter-out %.a,$(LIBRARIES)): $(LIB)/$(call shared_name,%):
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $(call shared_flags,$*) -o $@ $^ \
		$(if $(filter libanelm,$*),$(LM_LIBS) $(BESIDE_ITSELF)) $(LIBS)

# A program for another processor gets a script in its place that runs it under the emulator.
define link
@mkdir -p $(@D)
$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@$(if $(EMULATOR),.elf) $^ \
	$(if $(filter $(ANELM),$^),$(ANELM_LIBS)) $(if $(filter $(LM),$^),$(LM_LIBS)) $(LIBS)
$(if $(EMULATOR),@printf '#!/bin/sh\nexec $(EMULATOR) "$$0.elf" "$$@"\n' >$@ && chmod +x $@)
endef

$(BIN)/anec: $(call objects,tools/anec) $(CLI) $(COMPILER)
$(BIN)/anert: $(ANERT_PARTS)
$(BIN)/anelm: $(ANELM_PARTS)
$(OUT)/test/tools/anert-standin: $(SEAM) $(ANERT_PARTS)
$(OUT)/test/tools/anelm-standin: $(SEAM) $(ANELM_PARTS)
$(PROGRAMS) $(STANDIN_PROGRAMS):
	$(link)
$(TEST_PROGRAMS): $(OUT)/test/%: $(OUT)/testsuite/%.o $(SEAM) $(OUT)/libtest.a $(ANELM) $(LM) $(CLI) \
		$(COMPILER) $(RUNTIME)
	$(link)
$(OUT)/test/fuzz-guided: ALL_LDFLAGS += -fsanitize=fuzzer
$(OUT)/test/fuzz-guided $(OUT)/test/fuzz-seeded: $(OUT)/test/fuzz-%: $(OUT)/testsuite/fuzz/%.o \
		$(call objects,testsuite/fuzz/support testsuite/fuzz/targets) $(ANELM) $(LM) $(CLI) $(COMPILER) \
		$(RUNTIME)
	$(link)
$(EXAMPLE_PROGRAMS): %: %.o $(LM) $(COMPILER) $(RUNTIME)
	$(link)
$(OUT)/test/libstandin.so: $(STANDIN_OBJECTS) $(RUNTIME)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -shared -o $@ $^ $(LIBS)

# Objects and generated sources

define compile
@mkdir -p $(@D)
$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(if $(WERROR),$(if $(filter testsuite/%,$<),,-Werror)) \
	-MMD -MP -c -o $@ $<
endef

$(OUT)/%.o: %.c $(OUT)/configured
	$(compile)
# Bison counts syntax errors in a variable that it never reads.
$(OUT)/%.o: $(OUT)/%.c $(OUT)/configured
	$(compile) -Wno-unused-but-set-variable

# Fully instrumented, the unrolled vector kernels take clang many minutes. They parse nothing.
build/fuzz/runtime/cpu/kernels/%.o: VARIANT_FLAGS := -O1 -fsanitize=address

.SECONDARY: $(GENERATED:=.c)
$(IR_OBJECTS) $(COMPILER_OBJECTS) $(LM_OBJECTS): | $(GENERATED_HEADERS)
$(OUT)/%.tab.c $(OUT)/%.tab.h: %.y $(OUT)/configured
	@mkdir -p $(@D)
	$(BISON) -Wall --defines=$(OUT)/$*.tab.h -o $(OUT)/$*.tab.c $<
$(OUT)/%.lex.c: %.l $(OUT)/configured
	@mkdir -p $(@D)
	$(FLEX) -o $@ $<
$(OUT)/%.pb-c.c $(OUT)/%.pb-c.h: %.proto $(OUT)/configured
	$(PROTOC_C) --c_out=$(OUT) $<

$(COMPILER_OBJECTS) $(LM_OBJECTS) $(OUT)/tools/anert/workloads.o: | $(EMBEDDED_GIR)
$(OUT)/compiler/frontend/gir/library.inc: $(call under,compiler/frontend/gir/library,gir)
$(OUT)/tools/lm/gir_files.inc: $(call under,tools/lm,gir)
$(OUT)/tools/anert/gir_files.inc: $(call under,tools/anert tools/lm/families tools/lm/inference,gir) \
	examples/llama_train_layer.gir
$(EMBEDDED_GIR): tools/setup/embed
	@mkdir -p $(@D)
	tools/setup/embed $(filter %.gir,$^) >$@

# The examples include the public headers as users do.
$(EXAMPLE_PROGRAMS:=.o) $(OUT)/compile_flags.txt: ALL_CPPFLAGS += -Icompiler -Iruntime -Itools/lm

# Stops the build with a list of what is missing. A change to this file rebuilds everything.
$(OUT)/configured: Makefile
	@$(REQUIRE) build
	@mkdir -p $(@D)
	@touch $@

-include $(call under,$(OUT)/* $(OUT)/*/*,d)

# Targets that install what they lack, and then build with every core

REQUIRE = CC='$(CC) $(ALL_CPPFLAGS)' FLEX='$(FLEX)' BISON='$(BISON)' tools/setup/require
INSTALL_MISSING = $(REQUIRE) --install
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell getconf _NPROCESSORS_ONLN))

# The engine of macOS 13 and 14 takes only the older dialect.
DEMO_OPSET = $(if $(filter 13.% 14.%,$(shell sw_vers -productVersion 2>/dev/null)), --opset ios16)

demo:
	@$(INSTALL_MISSING) build
	@$(MAKE) $(PARALLEL) -s all
	$(BIN)/anec examples/first.gir -o build/demo/model.mil$(DEMO_OPSET)
	$(BIN)/anert run build/demo/model.mil --random

# PREFIX, DESTDIR and the like reach the script through its environment, whatever they hold.
PACKAGE = VERSION=$(VERSION) SYSTEM=$(SYSTEM) BUILT=$(dir $(BIN)) LM_LIBS='$(LM_LIBS)' \
	PRIVATE_LIBS='$(PREFIX_OF_LIBS:%=-L%/lib) $(LIBS) -pthread' tools/package/files

install:
	@$(INSTALL_MISSING) build
	@$(MAKE) $(PARALLEL) -s all
	@$(PACKAGE) install

uninstall:
	@$(PACKAGE) uninstall

dist:
	@$(INSTALL_MISSING) dist
	@python3 tools/package/dist.py $(VERSION) build/dist

test:
	@$(INSTALL_MISSING) build test
	@$(MAKE) $(PARALLEL) -s test-programs
	testsuite/run --variant=$(VARIANT) --backend=$(BACKEND) $(TESTS)

test-asan:
	@$(MAKE) --no-print-directory VARIANT=asan test

test-tsan:
	@$(MAKE) --no-print-directory VARIANT=tsan TESTS='$(or $(TESTS),$(THREADED_TESTS))' test

THREADED_TESTS = $(wildcard $(addprefix testsuite/,runtime examples training models lora \
	unit/pool.c unit/cpu* unit/runtime*))

fuzz:
	@$(INSTALL_MISSING) build fuzz
	@$(MAKE) $(PARALLEL) -s VARIANT=fuzz all build/fuzz/test/fuzz-guided
	PATH="$(abspath build/fuzz/bin):$$PATH" PYTHONPATH=testsuite/support python3 -B \
		testsuite/fuzz/run.py build/fuzz/test/fuzz-guided $(FUZZERS) --seconds $(FUZZ_SECONDS) \
		--jobs $(FUZZ_JOBS) --corpus $(FUZZ_CORPUS)

coverage:
	@test ! -d build/coverage || find build/coverage -name '*.gcda' -delete
	@$(MAKE) --no-print-directory VARIANT=coverage test; \
		status=$$?; testsuite/line-coverage build/coverage && exit $$status

test-oracle: $(ORACLE_ENV)/oracle.installed
	@$(INSTALL_MISSING) build test
	@$(MAKE) $(PARALLEL) -s test-programs
	cd testsuite/oracle && $(abspath $(ORACLE_ENV))/bin/python -m pytest $(TESTS)

bench: $(ORACLE_ENV)/oracle.installed
	@$(INSTALL_MISSING) build
	@$(MAKE) $(PARALLEL) -s all
	$(ORACLE_ENV)/bin/python tools/bench/run.py $(ONLY)

lint format: $(LINT_ENV)/lint.installed
	@$(INSTALL_MISSING) build lint
	PATH="$(abspath $(LINT_ENV))/bin:$$PATH" tools/lint/run $(if $(filter format,$@),--fix) $(FILES)

check-releases:
	@$(INSTALL_MISSING) build test
	@$(MAKE) $(PARALLEL) -s all
	testsuite/release/build build/releases
	testsuite/run release

check-macos: $(ZIG_ENV)/zig.installed
	@$(INSTALL_MISSING) build macos
	tools/setup/macos-libraries build/macos/libraries
	@$(MAKE) $(PARALLEL) -s VARIANT=macos WERROR=1 test-programs
	@$(MAKE) $(PARALLEL) -s VARIANT=macos WERROR=1 PUBLIC_ONLY=1 CFLAGS=-O0 all
	tools/package/check-macos build/macos build/macos-public $(VERSION)
	@ls build/macos/bin/* build/macos/lib/*

check-arm64:
	@$(INSTALL_MISSING) build test arm64
	tools/setup/arm64-libraries build/arm64/libraries
	@$(MAKE) --no-print-directory VARIANT=arm64 WERROR=1 TESTS='$(or $(TESTS),$(ARM64_TESTS))' test

ARM64_TESTS = $(wildcard $(addprefix testsuite/,ane runtime/conformance* unit/ane* unit/cpu*))

# Python environments.
$(ORACLE_ENV)/oracle.installed: tools/setup/python/oracle.txt
$(LINT_ENV)/lint.installed: tools/setup/python/lint.txt
$(ZIG_ENV)/zig.installed: tools/setup/python/zig.txt
$(ORACLE_ENV)/oracle.installed $(LINT_ENV)/lint.installed $(ZIG_ENV)/zig.installed:
	@$(INSTALL_MISSING) python
	@echo "Installing the Python packages of $< in $(@D)"
	@test -x $(@D)/bin/pip || python3 -m venv $(@D)
	@$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

# For clang-tidy and clangd.
$(OUT)/compile_flags.txt: Makefile $(GENERATED_HEADERS) $(EMBEDDED_GIR)
	@printf '%s\n' '-working-directory=$(CURDIR)' $(ALL_CPPFLAGS) $(ALL_CFLAGS) >$@

clean:
	rm -rf $(filter-out build/python,$(wildcard build/*))
