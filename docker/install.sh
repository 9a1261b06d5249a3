#!/bin/sh
# install.sh FLAVOUR TORCH_INDEX: the image's dependencies.
set -eu
pins="docker/$1.txt"
# inmoose is compiled as it installs, and compile=true compiles as it runs.
packages=g++
# TIAToolbox brings the desktop build of OpenCV, and reads JP2 through OpenJPEG.
[ "$1" != tiatoolbox ] || packages="$packages libgl1 libglib2.0-0 libopenjp2-7"
apt-get update
# shellcheck disable=SC2086
apt-get install --yes --no-install-recommends $packages
rm -rf /var/lib/apt/lists/*
python3 -m venv /opt/venv
if [ -n "$2" ]; then
  # That build brings its own versions of NVIDIA's libraries.
  grep -E '^torch(vision)?==' "$pins" >/tmp/torch.txt
  grep -vE '^(torch==|torchvision==|triton==|nvidia-|cuda-)' "$pins" >/tmp/others.txt
  pip install --no-cache-dir --no-deps --requirement /tmp/others.txt
  pip install --no-cache-dir --index-url "$2" --requirement /tmp/torch.txt
  rm /tmp/torch.txt /tmp/others.txt
else
  pip install --no-cache-dir --no-deps --requirement "$pins"
fi
