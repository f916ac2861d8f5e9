# Where an agent's commands run. It needs nothing of agentfs.
ARG BASE=debian:12-slim

# Debian's npm brings over 100 MB of compilers and headers, so it only fetches npm's own release.
FROM ${BASE} AS npm
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates npm \
 && npm install --global --prefix /opt/npm npm@10.9.2

FROM ${BASE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
        ca-certificates curl git nodejs procps python-is-python3 python3-pip python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 1000 --user-group --home-dir /tmp --no-create-home --shell /bin/bash agent
COPY --from=npm /opt/npm /usr/local
USER 1000:1000
CMD ["bash"]
