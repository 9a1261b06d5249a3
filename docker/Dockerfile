# PyPI's torch brings its own CUDA libraries, so the host needs only NVIDIA's driver and container toolkit.
FROM python:3.11-slim-bookworm

# "core"; "full" for genes, LASSO-Cox and timm; or "tiatoolbox" for its further slide formats and annotation store.
ARG FLAVOUR=core

WORKDIR /opt/pathomics
COPY docker/${FLAVOUR}.txt docker/install.sh docker/
RUN sh docker/install.sh dependencies "${FLAVOUR}"
COPY pyproject.toml README.md LICENSE ./
COPY conf conf
COPY pathomics pathomics
RUN sh docker/install.sh package

# Caches go to /tmp, so any user id works on a read-only root. Weights are mounted at /weights.
ENV HOME=/tmp \
    USER=pathomics \
    HF_HOME=/weights \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /data
USER 65534
ENTRYPOINT ["pathomics"]
CMD ["--help"]
