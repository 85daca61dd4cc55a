# One image for heads and workers. From the repository's root:
#   docker build --file cluster/Dockerfile --tag mmt-ray .
# torch brings its own CUDA libraries, so the host needs only NVIDIA's driver and container toolkit.

# The full image has the compiler that netifaces, a dependency of hpbandster, needs.
FROM python:3.14-trixie AS build
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --constraint constraints.txt --wheel-dir /wheels '.[postgres]'

FROM python:3.14-slim-trixie
# KubeRay's health probes call wget. Debian keeps only a package's newest version, so a pin would break.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*
# No virtual environment: KubeRay starts a login shell, which resets PATH.
RUN --mount=type=bind,from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir --no-index /wheels/*.whl \
    && useradd --create-home --uid 1000 mmt

USER 1000
WORKDIR /home/mmt
# Without this file, Ray asks cloud metadata addresses which provider it is on.
RUN echo '{}' > ray_bootstrap_config.yaml
# Ray would report the opt-out itself, so its report goes to a closed port.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
CMD ["mmt-ray", "--help"]
