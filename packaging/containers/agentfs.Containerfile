# The mount helper and the agentfs command, for sidecars, the proxy and the sweeper.
# Build it from the top of the checkout.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY packaging/debian/control packaging/debian/
RUN apt-get update \
 && apt-get install --yes --no-install-recommends build-essential \
 && apt-get build-dep --yes --no-install-recommends ./packaging
COPY . .
# Of the package for sandboxes a pod needs only init, and none of its dependencies.
RUN autoreconf --install && ./configure && DEB_BUILD_OPTIONS=nocheck make deb \
 && dpkg-deb --extract deb/agentfs_*.deb sandboxes

FROM ${BASE}
RUN --mount=from=build,source=/src,target=/src \
    apt-get update \
 && apt-get install --yes --no-install-recommends nftables /src/deb/agentfs-mount_*.deb \
 && cp /src/sandboxes/usr/libexec/agentfs/agentfs-init /usr/libexec/agentfs/ \
 && rm -rf /var/lib/apt/lists/*
ENTRYPOINT ["agentfs"]
