# From the project's root: docker build -f deploy/Dockerfile -t archive-restore .
# PyPI's torch brings its own CUDA libraries, so one image serves nodes with a GPU and without.
# They are for CUDA 13, which needs NVIDIA's driver 580 or later on the node.
FROM python:3.11-slim-bookworm

# KubeRay's probes use wget, and the cluster launcher copies files in with rsync.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libgomp1 openssh-client rsync wget \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 1000 ray

COPY pyproject.toml constraints.txt README.md /source/
COPY archive_restore /source/archive_restore
RUN pip install --no-cache-dir --constraint /source/constraints.txt '/source[aws]' && rm -r /source

USER 1000
# The cluster launcher reads HOME from the image, and without it mounts the token under /root.
ENV HOME=/home/ray
WORKDIR /home/ray
RUN mkdir .ray
# Compiled for any x86-64 with AVX2, since the nodes will not have the processor that built the image.
ENV NUMBA_CACHE_DIR=/home/ray/.numba NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
RUN python -m archive_restore.precompile

# NVIDIA_VISIBLE_DEVICES is left to whatever starts the container, or a pod that asked for no GPU would see them all.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    RAY_task_oom_retries=4 \
    RAY_metrics_report_interval_ms=2000 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["archive-restore", "--help"]
