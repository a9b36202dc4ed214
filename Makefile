# docs/development.md describes each target.

IMAGE ?= localhost/portico:latest
ENGINE ?= $(firstword $(foreach engine,podman docker,$(shell command -v $(engine))))

.PHONY: demo test lint tools cluster-up cluster-down conformance faults soak upgrade-test record-release fuzz bench bench-dns generate bundle-check image
.NOTPARALLEL:

demo: tools
	@e2e/demo

test: lint
	@e2e/test

lint: tools
	@e2e/lint

tools:
	@e2e/tools/install

cluster-up: tools
	@e2e/cluster up
	@e2e/cluster install

cluster-down:
	@e2e/cluster down

conformance: cluster-up
	@e2e/conformance/run $(TESTS)

faults soak: cluster-up
	@e2e/faults $@

upgrade-test record-release: cluster-up
	@e2e/release/run $@

fuzz:
	PORTICO_FUZZ_SCALE=$(or $(SCALE),100) cargo test --workspace --no-fail-fast fuzz

bench: tools
	@e2e/bench/run $(BENCH)

bench-dns:
	cargo bench --workspace --bench route53 --profile dev

generate:
	cargo build --workspace --bin portico
	rm -rf bundle/manifests
	$(or $(CARGO_TARGET_DIR),target)/debug/portico manifests --write-packages .

bundle-check: tools
	.tools/bin/helm lint --strict charts/portico
	.tools/bin/go -C e2e/bundle vet .
	.tools/bin/go -C e2e/bundle run . ../../bundle

image:
	$(if $(ENGINE),,$(error building the image needs podman or docker))
	$(ENGINE) build --file Containerfile --tag $(IMAGE) .
