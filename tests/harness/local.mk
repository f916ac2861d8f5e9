EXTRA_DIST += \
	tests/harness/__init__.py \
	tests/harness/faults.py \
	tests/harness/minio.py \
	tests/harness/process.py \
	tests/harness/proxy.py \
	tests/harness/relay.py \
	tests/harness/s3.py \
	tests/harness/scripted.py \
	tests/harness/seaweed.py \
	tests/harness/server.py \
	tests/harness/sigv4.py \
	tests/harness/test_harness.py \
	tests/harness/test_verdicts.py \
	tests/harness/traffic.py \
	tests/harness/wire.py
