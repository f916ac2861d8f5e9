noinst_LIBRARIES += libmetrics.a
libmetrics_a_SOURCES = src/metrics/exposition.c src/metrics/exposition.h
libmetrics_a_SOURCES += src/metrics/metrics.c src/metrics/metrics.h

EXTRA_DIST += packaging/prometheus
