# The end-to-end tests make throwaway users, so they run as root.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo env "PATH=$(PATH)")
VITEST := node_modules/.bin/vitest run
AGS := dist/ags.cjs

.PHONY: setup setup-tests build demo lint test test-agents test-podman5 test-crun stress bench

setup: build
	@scripts/system-packages.sh run
	$(AGS) image build

setup-tests: build .tools/git
	@scripts/system-packages.sh run test
	$(AS_ROOT) $(AGS) image build pi claude codex

node_modules: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

build: node_modules
	node scripts/build.mjs

demo: setup
	$(AGS) demo

lint: node_modules
	node_modules/.bin/biome ci --error-on-warnings .
	node_modules/.bin/tsc

test: lint setup-tests
	$(AS_ROOT) $(VITEST) --project unit --project e2e

test-agents: setup-tests .tools/shared-git
	$(AS_ROOT) env AGS_E2E_AGENTS=all $(VITEST) --project e2e e2e/agents.test.ts e2e/homes.test.ts e2e/logins.test.ts

test-podman5: setup-tests .tools/podman5
	$(AS_ROOT) env AGS_E2E_PODMAN=$(CURDIR)/.tools/podman5 $(VITEST) --project e2e

# Rootless `podman info`, which doctor asks, fails on some machines where cgroups v2 is only lent.
test-crun: setup-tests .tools/podman5
	$(AS_ROOT) scripts/on-cgroups-v2.sh env AGS_E2E_PODMAN=$(CURDIR)/.tools/podman5 $(VITEST) --project e2e -t '^(?!.*doctor)'

stress: setup-tests
	AGS_FUZZ_RUNS=100000 $(VITEST) --project unit src/parsers.test.ts
	AGS_MODEL_SEEDS=20 $(VITEST) --project unit src/workspace/git/model.test.ts
	$(AS_ROOT) $(VITEST) --project stress

bench: setup-tests .tools/mitmproxy .tools/shared-git
	@scripts/system-packages.sh bench
	$(AS_ROOT) .tools/shared-git/$(AGS) image build
	$(AS_ROOT) $(VITEST) --project bench $(BENCH)

# A recent git, beside the system's: it has reftable, and hooks that are settings.
.tools/git:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --override-channels --channel conda-forge git

# The last commit in which the agent shared the host's git directory, one home and the caller's terminal. It is the
# baseline for benchmarks, and writes the older homes that tests open.
.tools/shared-git: | node_modules
	mkdir -p $@.part && git archive 84d1030 | tar -x -C $@.part && cd $@.part && node scripts/build.mjs
	mv $@.part $@

.tools/podman5:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --override-channels --channel conda-forge 'podman=5' crun

.tools/mitmproxy:
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --override-channels --channel conda-forge mitmproxy
