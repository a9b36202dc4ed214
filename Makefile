.PHONY: tools
tools:
	@e2e/tools/install
