# Where an agent's commands run. It needs nothing of agentfs.
ARG BASE=debian:12-slim

FROM ${BASE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
        ca-certificates curl git nodejs npm procps python-is-python3 python3-pip python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 1000 --user-group --home-dir /tmp --no-create-home --shell /bin/bash agent
USER 1000:1000
CMD ["bash"]
