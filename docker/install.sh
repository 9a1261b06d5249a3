#!/bin/sh
# The image's install steps, kept apart from the Dockerfile so that they can be tried without Docker.
set -eu
if [ "$1" = package ]; then
  pip install --no-cache-dir --no-deps .
  exit
fi
if [ "$2" = tiatoolbox ]; then
  # It brings the desktop build of OpenCV, and reads JP2 through OpenJPEG.
  apt-get update
  apt-get install --yes --no-install-recommends libgl1 libglib2.0-0 libopenjp2-7
  rm -rf /var/lib/apt/lists/*
fi
pip install --no-cache-dir --no-deps --requirement "docker/$2.txt"
