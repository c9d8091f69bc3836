# Every target sets up what it needs, from Python and a compiler for C and C++ alone.
# See docs/internals/development.md.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/dev
UNITY ?= ON
INSTALLS ?= wheel
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

bin := $(VENV)/bin
export PATH := $(abspath $(bin)):$(PATH)
export PYTHONPATH := $(CURDIR)/python
ifneq ($(shell command -v ccache),)
export CMAKE_CXX_COMPILER_LAUNCHER ?= ccache
endif

cpp_files = $(shell find src tools tests benchmarks examples python -name fixtures -prune \
    -o \( -name '*.cpp' -o -name '*.c' -o -name '*.h' -o -name '*.cl' \) -print)
# What CMake compiles, less other projects' code. The mock GPUs and the benchmarks build their own.
cmake_units = sed -n 's/^ *"file": "\(.*\)".*/\1/p' $(BUILD)/compile_commands.json | \
    grep -v -e /site-packages/ -e /googletest/ | sort -u
foreign_includes = $(shell grep -oE -- '-(I|isystem )[^ "]+' $(BUILD)/compile_commands.json | sort -u)
print_site_packages = import sysconfig; print(sysconfig.get_path("purelib"))

.PHONY: build demo test test-full test-install test-programs check-files lint format bench docs clean

build: $(BUILD)/build.ninja $(VENV)/installed-build
	$(bin)/ninja -C $(BUILD) -j $(JOBS) _core

demo: build
	$(bin)/python examples/demo.py

test: test-programs $(VENV)/installed-test
	tests/install_tools.sh
	$(bin)/ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error --progress
	$(bin)/python -m pytest -n $(JOBS) --dist worksteal $(ARGS)

test-full:
	LANEWISE_TEST_FULL=1 $(MAKE) test
	$(MAKE) test-install INSTALLS='wheel sdist git'

test-install: $(VENV)/installed-build
	tests/install.sh $(INSTALLS)

test-programs: build
	$(bin)/ninja -C $(BUILD) -j $(JOBS) lanewise_tests lanewise-opt

# Each file must compile alone, which the build in units does not show. Classes that hold
# nanobind's, which are hidden, must be hidden too, as they are in the build.
check-files: test-programs
	find src tests/cpp tools -name '*.cpp' -print0 | xargs -0 -n 8 -P $(JOBS) $(CXX) -std=c++20 \
	    -fsyntax-only -fvisibility=hidden -Isrc $(foreign_includes)

# clang-tidy reads GoogleTest's headers, which building the tests may have to fetch.
lint: test-programs $(VENV)/installed-lint
	$(bin)/ruff check .
	$(bin)/ruff format --check .
	$(bin)/mypy
	@echo clang-format; $(bin)/clang-format --dry-run --Werror $(cpp_files)
	@echo clang-tidy; $(cmake_units) | tr '\n' '\0' | \
	    xargs -0 -n 1 -P $(JOBS) $(bin)/clang-tidy --quiet --config-file=.clang-tidy -p $(BUILD)
	$(bin)/clang-tidy --quiet --header-filter=runtime/ python/lanewise/_export/runtime/call.h -- \
	    -x c -D_GNU_SOURCE -Isrc -Wno-pragma-once-outside-header
	$(MAKE) -C tests/devices -j $(JOBS) lint PYTHON=$(abspath $(bin))/python
ifeq ($(shell uname -m),x86_64)
	$(bin)/clang-tidy --quiet benchmarks/contenders/hand_tuned*.cpp -- -std=c++20 -mavx512f
endif

format: $(VENV)/installed-lint
	$(bin)/ruff check --select I --fix .
	$(bin)/ruff format .
	@echo clang-format; $(bin)/clang-format -i $(cpp_files)

bench: build
	$(bin)/python -m benchmarks $(ARGS)

# The reference imports the package, for the docstrings that it makes as it loads.
docs: build $(VENV)/installed-docs
	$(bin)/zensical build --strict --clean

clean:
	rm -rf .cache build python/lanewise/_core.*.so

$(bin)/pip:
	$(PYTHON) -m venv $(VENV)

# Installs an extra of pyproject.toml and the `lanewise` command, but none of the package's files:
# a .pth file points at the checkout instead, where CMake builds the extension in place.
$(VENV)/installed-%: pyproject.toml | $(bin)/pip
	$(bin)/python -m pip install --quiet '.[$*]' \
	    --config-settings wheel.cmake=false --config-settings 'wheel.exclude=lanewise/*'
	echo "$$PYTHONPATH" > "$$($(bin)/python -c '$(print_site_packages)')/lanewise.pth"
	touch $@

$(BUILD)/build.ninja: | $(VENV)/installed-build
	$(bin)/cmake -S . -B $(BUILD) -G Ninja -DCMAKE_BUILD_TYPE=Release -DLANEWISE_PYTHON=ON \
	    -DLANEWISE_UNITY=$(UNITY) -DPython_EXECUTABLE="$(abspath $(bin))/python"
