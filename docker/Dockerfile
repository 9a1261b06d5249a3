# Any Debian-like image with Python 3.14, its venv module and its headers.
ARG BASE=python:3.14-slim
# hadolint ignore=DL3006
FROM ${BASE}

# "core"; "full" for genes, LASSO-Cox and timm; or "tiatoolbox" for its further slide formats and annotation store.
ARG FLAVOUR=core
# PyPI's torch brings its own CUDA 13 libraries. For drivers before 580, and for a V100 or older, give
# https://download.pytorch.org/whl/cu126
ARG TORCH_INDEX=

ENV PATH=/opt/venv/bin:$PATH
WORKDIR /opt/pathomics
COPY docker/${FLAVOUR}.txt docker/install.sh docker/
RUN sh docker/install.sh "${FLAVOUR}" "${TORCH_INDEX}"
COPY pyproject.toml README.md LICENSE ./
COPY conf conf
COPY pathomics pathomics
RUN pip install --no-cache-dir --no-deps . && pip check

# Caches go to /tmp, so any user id works on a read-only root. Weights are mounted at /weights.
# Apptainer brings the host's home, working folder and variables; no code may be imported from them.
ENV HOME=/tmp \
    USER=pathomics \
    HF_HOME=/weights \
    PYTHONNOUSERSITE=1 \
    PYTHONSAFEPATH=1 \
    PYTHONPATH= \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /data
USER 65534
ENTRYPOINT ["/opt/venv/bin/python", "-I", "-m", "pathomics"]
CMD ["--help"]
