include tests/harness/local.mk
