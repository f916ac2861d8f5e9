# The images, the Helm chart and the IAM policies.
EXTRA_DIST += .dockerignore packaging/containers packaging/helm packaging/iam tests/chart

.PHONY: check-chart
check-chart:
	$(srcdir)/tests/chart/check
