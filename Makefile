# `make demo` and `make test` do all their own set-up. CONTRIBUTING.md lists the other targets.

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(CURDIR)/.tools/programs:$(PATH)
SANITIZERS := asan-ubsan tsan

.PHONY: demo test build wheel bench lint format sanitize sanitize-build clean

demo: build/dev/build.ninja
	$(BIN)/cmake --build build/dev --target feedline-cli
	python/feedline/bin/feedline demo

build: build/dev/build.ninja
	$(BIN)/cmake --build build/dev

test: build .tools/ready .venv/frameworks
	[ -x $(BIN)/promtool ] || scripts/install-promtool
	$(BIN)/ctest --test-dir build/dev --output-on-failure
	$(BIN)/pytest

# auditwheel checks which releases of the C and C++ runtimes the wheel needs, and names it for them.
wheel: .venv/ready
	$(BIN)/pip install --quiet auditwheel patchelf
	rm -rf build/wheel/out
	$(BIN)/pip wheel --quiet --no-deps --no-build-isolation --config-settings=build-dir=build/wheel -w build/wheel/out .
	$(BIN)/auditwheel repair -w dist build/wheel/out/*.whl

# The jobs that people have, and then Parquet of eight shapes. Either script can be run again on a part.
bench: build .tools/ready .venv/frameworks
	bench/race/install-peers
	$(BIN)/python bench/job_race.py --chart docs/speed.svg
	$(BIN)/python bench/loader_race.py $(ARGS)

sanitize: sanitize-build
	for preset in $(SANITIZERS); do ctest --test-dir build/$$preset --output-on-failure -j 2 || exit 1; done

sanitize-build: .venv/ready
	scripts/system-packages clang
	for preset in $(SANITIZERS); do cmake --preset $$preset && cmake --build build/$$preset --target cpp_tests || exit 1; done

lint: .venv/ready
	scripts/lint

format: .venv/ready
	git ls-files -co --exclude-standard '*.cc' '*.c' '*.h' | xargs clang-format -i
	$(BIN)/ruff format .

clean:
	rm -rf build .venv .tools python/feedline/bin python/feedline/*.so

build/dev/build.ninja: | .venv/ready
	$(BIN)/cmake --preset dev

.venv/ready: pyproject.toml requirements-dev.txt scripts/system-packages
	scripts/system-packages
	python3 -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	$(BIN)/pip install --quiet --no-build-isolation --editable . \
	  --config-settings=wheel.cmake=false --config-settings=wheel.platlib=true --config-settings=editable.mode=inplace
	touch $@

.venv/frameworks: requirements-test.txt .venv/ready
	$(BIN)/pip install --quiet --no-compile -r requirements-test.txt
	touch $@

.tools/ready: scripts/test-tools | .venv/ready
	scripts/test-tools
