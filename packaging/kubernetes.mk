EXTRA_DIST += packaging/helm
